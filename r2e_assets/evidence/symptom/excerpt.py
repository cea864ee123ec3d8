"""Cuts a hidden test file down to a few of its tests, and what those need. These are pure functions of its text."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from r2e_assets.evidence.test_files import TestFile
from r2e_assets.languages import nodes
from r2e_assets.languages.pins import pins_of
from r2e_assets.languages.reproducing import NAME, Reproducing
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, Edit, TestSyntax, descendants, edited, written_out

if TYPE_CHECKING:
    from tree_sitter import Node

_MOST_ASSERTIONS, _MOST_ROWS = 6, 5
_ANY = "*"  # an import of everything defines this, and all code uses it
_CLASS = f"Test{NAME.title()}"
_LISTS = {"module", "program", "source_file", "block", "statement_block", "statement_list", "declaration_list"}
_PASSED_THROUGH = {"block", "try_statement", "if_statement", "except_clause", "else_clause", "expression_statement"}


def excerpt(file: TestFile, cases: Mapping[Declared, Sequence[Sequence[Edit]]], how: Reproducing, owner: str) -> bytes:
    """Keeps the tests that have an entry in `cases`: a copy under a new name for each list of edits there.

    `owner` is the class that the first one runs in, which may have it from a mixin.
    """
    edits, numbers = [], itertools.count(1)
    for test, own in cases.items():
        name, cuts = (test.name_end - len(test.name.encode()), test.name_end), list(_beside_the_point(file, test))
        copies = [[(*name, how.test_name.format(number=next(numbers))), *each, *cuts] for each in own]
        edits.append((test.start, test.end, written_out(file.text, test, copies)))
    holders = {each for test in cases for each in nodes.ancestors(test.node)}
    heirs = [each for each in file.syntax.parse(file.text).named_children if _is_class_named(each, owner)]
    edits += [edit for holder in (holders if holders.issuperset(heirs) else heirs) for edit in _renamed(holder)]
    text = edited(file.text, 0, len(file.text), edits).encode()
    at_hand = {name for each in file.syntax.parse(file.old).named_children for name in defined(each)}
    text = _only_what_is_needed(text, file.syntax, how, at_hand if how.shares_scope else ())
    return tidied(text, file.syntax)


def tidied(text: bytes, syntax: TestSyntax) -> bytes:
    """Takes out the comments, which may tell the method, and the blank lines that cuts have left."""
    found = list(descendants(syntax.parse(text)))
    prose = [each for each in found if "comment" in each.type or (nodes.is_docstring(each) and not _is_alone(each))]
    strings = [each for each in found if each.type in nodes.STRINGS and not nodes.is_docstring(each.parent or each)]
    pieces, at = [], 0
    for node in sorted([*prose, *strings], key=lambda each: each.start_byte):
        if node.start_byte >= at:
            start, end, _ = removal(text, node) if node in prose else (node.start_byte, node.end_byte, "")
            pieces += [text[at:start], b"" if node in prose else text[start:end].replace(b"\n", b"\0")]
            at = end
    lean = re.sub(rb"[ \t\r]+\n", b"\n", b"".join([*pieces, text[at:]]))
    lean = re.sub(rb"\n{3,}", b"\n\n", re.sub(rb"(?<=[:{(])\n\n+|\n\n+(?=[ \t]*[})])", b"\n", lean))
    return lean.replace(b"\0", b"\n").strip() + b"\n"


def removal(text: bytes, node: Node, start: int | None = None) -> Edit:
    """Returns the edit that takes a node out, with its lines if it has them to itself."""
    start, end = node.start_byte if start is None else start, node.end_byte
    line_start = text.rfind(b"\n", 0, start) + 1
    rest = re.compile(rb"[ \t\r,;]*\n|(?<=\n)").match(text, end)
    return (line_start, rest.end(), "") if rest and not text[line_start:start].strip() else (start, end, "")


def statement_of(test: Declared, node: Node) -> Node | None:
    """Returns the statement of the test's own body that this assertion is."""
    holders = (each for each in (node, *nodes.ancestors(node)) if each.parent and each.parent.type in _LISTS)
    statement = next(holders, None)
    inner = [each for each in nodes.parts(test.body) if each.type == "statement_list"]
    return statement if statement and statement.parent in (test.body, *inner) else None


def _beside_the_point(file: TestFile, test: Declared) -> Iterator[Edit]:
    """Drops all but a few assertions and rows of a table, and keeps those that fail or are new."""

    def rank(node: Node) -> tuple[bool, bool]:
        return not file.is_failing(node), not file.is_new(node)

    found = (statement_of(test, pin.assertion) for pin in pins_of(test, file.syntax))
    assertions = sorted(dict.fromkeys(filter(None, found)), key=rank)
    kept = [each for each in assertions[:_MOST_ASSERTIONS] if rank(each) != (True, True)] or assertions
    yield from (removal(file.text, each) for each in assertions if each not in kept)
    if kept:  # what follows the last of them only prepares those that are gone
        after = range(max(each.end_byte for each in kept), max(each.start_byte for each in assertions))
        yield from (removal(file.text, each) for each in nodes.parts(kept[0].parent) if each.start_byte in after)
    for table in (each for each in descendants(test.body) if each.type in nodes.COLLECTIONS):
        rows = nodes.parts(table)
        is_a_table = len({row.start_point.row for row in rows}) == len(rows) > _MOST_ROWS
        if is_a_table and all(text_of(row)[0] in "{[(" for row in rows) and any(map(file.is_new, rows)):
            new = [row for row in rows if file.is_new(row)][:_MOST_ROWS]
            yield from (removal(file.text, row) for row in rows if row not in new)


def _renamed(holder: Node) -> Iterator[Edit]:
    """The class or module that holds a test has a hidden name too."""
    names = {"class_definition": _CLASS, "mod_item": NAME}
    if holder.type in names and (name := field_of(holder, "name")):
        yield name.start_byte, name.end_byte, names[holder.type]


def _is_class_named(node: Node, name: str) -> bool:
    return node.type == "class_definition" and text_of(field_of(node, "name")) == name


def _only_what_is_needed(text: bytes, syntax: TestSyntax, how: Reproducing, at_hand: Collection[str]) -> bytes:
    tests = [test for test in syntax.tests_in(text) if NAME in test.name.lower()]
    own = {test.node for test in tests}
    heirs = (each for each in syntax.parse(text).named_children if _is_class_named(each, _CLASS))
    holders = {each for node in own for each in nodes.ancestors(node)}
    holders |= {part for each in heirs for part in (each, field_of(each, "body") or each)}
    others = [
        part for holder in holders if holder.type in _LISTS for each in holder.named_children for part in apart(each)
    ]
    others = [each for each in others if each not in holders | own and each.type != "attribute_item"]
    needed = {each for each in others if re.match(how.sets_up, text_of(each))}
    words = _words([*own, *needed], holders)
    while more := {each for each in others if each not in needed and _is_wanted(each, words, at_hand)}:
        needed |= more
        words |= _words(more)
    kept = needed | holders | own
    emptied = [each for each in holders if each.type == "block" and kept.isdisjoint(each.named_children)]
    edits = [(each.start_byte, each.end_byte, "pass") for each in emptied]
    edits += [
        removal(text, each, with_attributes(each))
        for each in others
        if each not in needed and each.parent not in emptied
    ]
    edits += [edit for each in needed for edit in _fewer_names(each, words=_words([*own, *(needed - {each})], holders))]
    return edited(text, 0, len(text), edits).encode()


def _is_wanted(node: Node, words: set[str], at_hand: Collection[str]) -> bool:
    return any(name in words and (name not in at_hand or "import" in node.type) for name in defined(node))


def apart(node: Node) -> list[Node]:
    """Go refuses an import that is not used, so each of a group is judged by itself."""
    group = node.named_children[0] if node.type == "import_declaration" else node
    return nodes.parts(group) if group.type == "import_spec_list" else [node]


def _fewer_names(node: Node, words: set[str]) -> Iterator[Edit]:
    if node.type == "import_from_statement" and (listed := node.children_by_field_name("name")):
        kept = ", ".join(text_of(each) for each in listed if text_of(each).split()[-1] in words)
        if kept:
            yield node.start_byte, node.end_byte, f"from {text_of(field_of(node, 'module_name'))} import {kept}"


def defined(node: Node) -> set[str]:
    """Returns the names that a statement gives a meaning."""
    if node.type == "import_spec":
        return {text_of(field_of(node, "name")) or re.sub(r"[./]v\d+$", "", text_of(node).strip('"')).split("/")[-1]}
    if node.type in nodes.IMPORTS and node.type != "import_declaration":
        listed = node.children_by_field_name("name")
        if "*" in text_of(node) and not listed and node.type == "import_from_statement":
            return {_ANY}
        return {text_of(each).split()[-1].split(".")[0] for each in listed} or _words(node.named_children[:1]) - {_ANY}
    if target := field_of(node, "receiver", "name", "left") or (node.type == "impl_item" and field_of(node, "type")):
        return _words([target]) - {_ANY}
    if node.type in _PASSED_THROUGH or node.type.endswith(("_declaration", "_list", "decorated_definition")):
        return {name for each in node.named_children for name in defined(each)}
    return set()


def _words(found: Collection[Node], holders: Collection[Node] = ()) -> set[str]:
    headers = (
        part for each in holders if each.type not in _LISTS for part in each.named_children if part not in holders
    )
    names = (each for node in (*found, *headers) for each in descendants(node) if "identifier" in each.type)
    return {_ANY, *map(text_of, names)}


def with_attributes(node: Node) -> int:
    while (above := node.prev_named_sibling) and above.type == "attribute_item":
        node = above
    return node.start_byte


def _is_alone(statement: Node) -> bool:
    return len(nodes.parts(statement.parent)) == 1 or text_of(statement)[1:11] == "use strict"
