"""The candidates of repo_reconstruct: a documented function that tests run, with the helpers that only it uses."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from r2e_assets.core.files import digest
from r2e_assets.core.records import Splice
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.seeded.hiding import cuts_of, unused_imports, with_comments
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.evidence.symptom.excerpt import with_attributes
from r2e_assets.languages import is_code, nodes
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.syntax import field_of, summary_above, text_of
from r2e_assets.sources.routines import Routine, routines_in

if TYPE_CHECKING:
    from tree_sitter import Node

_HOLDS_A_FUNCTION = {"decorated_definition", "variable_declarator", "variable_declaration", "lexical_declaration"}
_CLASSES = ("class_definition", "class_declaration")
_WORD = re.compile(r"[\w$]+")


class FeatureItem(SourceItem):
    functions: tuple[str, ...]  # as PATH:NAME. The first is the feature, and the others are its helpers
    stubs: tuple[str, ...]  # those of them whose signatures stay
    edits: dict[str, tuple[Splice, ...]]
    rows: dict[str, tuple[int, ...]]  # the lines that go, counted from 0
    is_documented: bool


def features(suite: Suite, source: Mapping[str, bytes], depth: int, seed: int) -> list[FeatureItem]:
    """Documented ones come first, and the seed decides the order beyond that."""
    every = routines_in(source)
    inner = {each for routine in every for each in routine.inner}
    routines = [each for each in every if each not in inner and suite.reaching(each.path, _rows(each))]
    code = suite.tree.texts(path for path in suite.tree.paths if is_code(path))
    uses = Counter(word for text in code.values() for word in _WORD.findall(text))
    by_name = {each.names[-1]: each for each in routines}
    # Of several with one name, such as overloads, the last is the one that runs.
    roots = {(each.path, each.name): each for each in routines}.values()
    described = {each.names[-1] for each in every if len(each.names) > 1 and _is_documented(each)}
    items = [
        _item(suite, [root, *_helpers(root, by_name, uses, depth)], _has_docs_to_go_by(root, described))
        for root in roots
    ]
    return sorted(items, key=lambda item: (not item.is_documented, digest(seed, item.key)))


def _helpers(root: Routine, by_name: Mapping[str, Routine], uses: Counter[str], depth: int) -> list[Routine]:
    """A helper's name stands nowhere but in itself and in what is removed. A public one needs docs to go by."""
    found: list[Routine] = []
    inside = Counter(_WORD.findall(text_of(root.body)))
    for _ in range(depth):
        called = [by_name[name] for name in inside if name in by_name and by_name[name] not in (root, *found)]
        own = [each for each in called if uses[each.names[-1]] == inside[each.names[-1]] + _own_uses(each)]
        found += (new := [each for each in own if _is_private(each) or _is_documented(each)])
        inside.update(word for each in new for word in _WORD.findall(text_of(each.body)))
    return found


def _item(suite: Suite, routines: Sequence[Routine], is_documented: bool) -> FeatureItem:
    root, paths = routines[0], dict.fromkeys(each.path for each in routines)
    stubs = [each for each in routines if each is root or not _is_private(each)]
    by_path = {path: [each for each in routines if each.path == path] for path in paths}
    return FeatureItem(
        **suite.item.model_dump(include={"base", "head", "date"}),
        key=digest(root.path, root.name)[:12],
        title=f"reconstruct: {root.path}:{root.name}",
        functions=tuple(f"{each.path}:{each.name}" for each in routines),
        stubs=tuple(f"{each.path}:{each.name}" for each in stubs),
        edits={path: tuple(_edits(own, stubs)) for path, own in by_path.items()},
        rows={path: tuple(row for each in own for row in _rows(each)) for path, own in by_path.items()},
        is_documented=is_documented,
    )


def _edits(routines: Sequence[Routine], stubs: Sequence[Routine]) -> Iterator[Splice]:
    source, syntax = routines[0].source, routines[0].syntax
    gone = [_declaration(each) for each in routines if each not in stubs]
    edits = [_stub(each) for each in routines if each in stubs]
    edits += cuts_of(source, ((with_comments(each, with_attributes(each)), each.end_byte) for each in gone))
    yield from edits
    if syntax.refuses_unused_imports:
        yield from cuts_of(source, unused_imports(syntax.grammar.parse(source), edits))


def _stub(routine: Routine) -> Splice:
    """The comments in a body go with it, since they tell the method."""
    body, source = routine.body, routine.source
    newline = "\r\n" if b"\r\n" in source else "\n"
    first = next(iter(nodes.parts(body)), body)
    outer, inner = _indent(source, routine.node), _indent(source, first)
    inner = inner if inner != outer else f"{outer}    "
    lines = "".join(f"{newline}{inner}{line}" for line in routine.syntax.unwritten(routine.node))
    if not routine.syntax.empty:
        return Splice.of(body.start_byte + 1, body.end_byte - 1, f"{lines}{newline}{outer}")
    kept = first if nodes.is_docstring(first) else next(each for each in routine.node.children if each.type == ":")
    return Splice.of(kept.end_byte, routine.node.end_byte, lines)


def _rows(routine: Routine) -> list[int]:
    code = [each for each in nodes.parts(routine.body) if not nodes.is_docstring(each)]
    return list(range(code[0].start_point.row, code[-1].end_point.row + 1)) if code else []


def _indent(source: bytes, node: Node) -> str:
    line = source[source.rfind(b"\n", 0, node.start_byte) + 1 : node.start_byte + 1].decode(errors="replace")
    return line[: len(line) - len(line.lstrip())]


def _declaration(routine: Routine) -> Node:
    node = routine.node
    while node.parent and node.parent.type in _HOLDS_A_FUNCTION:
        node = node.parent
    return node


def _own_uses(routine: Routine) -> int:
    declaration = _declaration(routine)
    text = routine.source[with_comments(declaration, with_attributes(declaration)) : declaration.end_byte].decode()
    return _WORD.findall(text).count(routine.names[-1])


def _is_private(routine: Routine) -> bool:
    declaration = _declaration(routine)
    is_exported = declaration.parent and declaration.parent.type in (
        "export_statement",
        "pair",
        "assignment_expression",
    )
    return not is_exported and bool(re.match(routine.syntax.private_functions, text_of(routine.node)))


def _has_docs_to_go_by(routine: Routine, described: Container[str]) -> bool:
    """A method of a documented class needs none of its own, if it is described where another class declares it."""
    owner = nodes.enclosing(routine.node, _CLASSES)
    is_described = owner and routine.names[-1] in described and _has_docs(owner, routine.syntax)
    return _is_documented(routine) or bool(is_described)


def _is_documented(routine: Routine) -> bool:
    return _has_docs(routine.node, routine.syntax)


def _has_docs(node: Node, syntax: CodeSyntax) -> bool:
    if syntax.empty:
        return any(map(nodes.is_docstring, nodes.parts(field_of(node, "body"))[:1]))
    return bool(summary_above(node))
