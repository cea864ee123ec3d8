"""Takes tests out of their files so that no gap shows, and gives the edits that put them back. Nothing is run."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from r2e_assets.core.records import Splice, spliced
from r2e_assets.evidence.symptom.excerpt import apart, defined
from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared

if TYPE_CHECKING:
    from tree_sitter import Node

type Range = tuple[int, int]  # of bytes

_OPENS_A_BLOCK = re.compile(rb"(?:\A|[:{(][ \t\r]*\n)\Z")
_BLANK_LINES = re.compile(rb"(?:[ \t\r]*\n)*")


def cuts_of_tests(text: bytes, tests: Sequence[Declared]) -> list[Splice]:
    """A class goes too if it has nothing left, and so does an import that nothing uses any more."""
    own = [test.node.parent if test.node.parent and _is_decorated(test) else test.node for test in tests]
    starts = {node: test.start for node, test in zip(own, tests, strict=True)}
    for holder in {node.parent.parent for node in own if node.parent and node.parent.parent}:
        if holder.type == "class_definition" and all(each in starts for each in _statements(holder)):
            outer = holder.parent if holder.parent and holder.parent.type == "decorated_definition" else holder
            starts[outer] = outer.start_byte
    cuts = cuts_of(text, ((with_comments(node, start), node.end_byte) for node, start in starts.items()))
    return cuts_of(text, [*((cut.start, cut.end) for cut in cuts), *unused_imports(_root(own[0]), cuts)])


def cuts_of(text: bytes, ranges: Iterable[Range]) -> list[Splice]:
    """Returns edits that remove the ranges, each with its lines and with the blank lines on one side of it."""
    joined: list[Range] = []
    for start, end in sorted(_as_lines(text, *each) for each in ranges):
        if joined and not text[joined[-1][1] : start].strip():
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return [_with_a_gap(text, start, end) for start, end in joined]


def unused_imports(root: Node, edits: Collection[Splice]) -> Iterator[Range]:
    """Yields the imports whose names only the edited ranges use."""
    imports = [each for each in root.named_children if each.type in nodes.IMPORTS and each.type != "use_declaration"]
    source = bytes(root.start_byte) + (root.text or b"")
    without_imports = [*edits, *(Splice(start=each.start_byte, end=each.end_byte, text="") for each in imports)]
    rest, gone = spliced(source, without_imports), b"\n".join(source[each.start : each.end] for each in edits)
    if root.type == "source_file":  # Go refuses an import that only a comment names
        rest = re.sub(rb'(?m)(?<![:"])//.*', b"", rest)
    for statement in imports:
        pattern = rb"(?<![\w.])%s\." if statement.type == "import_declaration" else rb"\b%s\b"
        unused = []
        for part in apart(statement):
            part = part.named_children[0] if part.type == "import_declaration" else part
            uses = [re.compile(pattern % re.escape(name.encode())) for name in defined(part)]
            if any(use.search(gone) for use in uses) and not any(use.search(rest) for use in uses):
                unused.append(part)
        yield from (each.byte_range for each in (unused if len(unused) < len(apart(statement)) else [statement]))


def undoing(text: bytes, cuts: Sequence[Splice]) -> tuple[Splice, ...]:
    """Returns the edits that give the text back, once these cuts have been made in it."""
    splices, removed = [], 0
    for cut in cuts:
        at = cut.start - removed
        splices.append(Splice(start=at, end=at, text=text[cut.start : cut.end].decode()))
        removed += cut.end - cut.start
    return tuple(splices)


def with_comments(node: Node, start: int) -> int:
    """Returns where the comments begin that stand right above this place, on lines of their own."""
    row = node.start_point.row
    while (above := node.prev_named_sibling) and (above.start_byte >= start or _is_a_comment_above(above, row)):
        node, start, row = above, min(start, above.start_byte), above.start_point.row
    return start


def can_be_cut(text: bytes, test: Declared) -> bool:
    """A class that others name must stay, and it cannot stay empty. Its last test is therefore never cut."""
    holder = nodes.enclosing(test.node, ("class_definition",))
    is_named = holder and len(re.findall(rb"\b%s\b" % text_of(field_of(holder, "name")).encode(), text)) > 1
    return not (holder and is_named and _statements(holder)[-1].end_byte == test.end)


def _is_a_comment_above(node: Node, row: int) -> bool:
    before = node.prev_sibling
    is_alone = not before or "comment" in before.type or before.end_point.row < node.start_point.row
    return "comment" in node.type and is_alone and node.end_point.row >= row - 1


def _is_decorated(test: Declared) -> bool:
    return bool(test.node.parent and test.node.parent.type == "decorated_definition")


def _statements(holder: Node) -> list[Node]:
    return [each for each in nodes.parts(field_of(holder, "body")) if not nodes.is_docstring(each)]


def _root(node: Node) -> Node:
    return [node, *nodes.ancestors(node)][-1]


def _as_lines(text: bytes, start: int, end: int) -> Range:
    """A range that shares a line with other code stays as it is."""
    line_start = text.rfind(b"\n", 0, start) + 1
    rest = re.compile(rb"(?<=\n)|[ \t\r]*(?:(?:#|//)[^\n]*)?(?:\n|\Z)").match(text, end)
    return (line_start, rest.end()) if rest and not text[line_start:start].strip() else (start, end)


def _with_a_gap(text: bytes, start: int, end: int) -> Splice:
    """Of the blank lines above and below, the fewer go. At the edge of a block, those that face it stay."""
    if text[end - 1 : end] != b"\n" and end < len(text):
        return Splice(start=start, end=end, text="")
    last_line_end = text.find(b"\n", len(text[:start].rstrip())) + 1 if text[:start].strip() else 0
    top = min(last_line_end, start)
    bottom = found.end() if (found := _BLANK_LINES.match(text, end)) else end
    is_last = text[bottom:].lstrip()[:1] in (b"", b"}", b")")
    if not is_last and (_OPENS_A_BLOCK.search(text[max(top - 80, 0) : top]) or start - top > bottom - end):
        return Splice(start=start, end=bottom, text="")
    return Splice(start=top, end=end, text="")
