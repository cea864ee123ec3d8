"""How a language writes a test and its assertions. Each language fills in one table, and the code here reads any."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from r2e_assets.languages.syntax import Grammar, text_of

if TYPE_CHECKING:
    from tree_sitter import Node


type Edit = tuple[int, int, str]  # a range of bytes, and the text to take its place


class Declared(NamedTuple):
    """One test in a file. Places are offsets in bytes."""

    name: str
    start: int  # of its first decorator or attribute
    end: int
    name_end: int  # text that is put here becomes the end of its name
    body: Node
    node: Node


class Comparison(NamedTuple):
    """A statement that asserts two values to be equal."""

    statement: Node
    expected: list[Node]  # the sides that may be the expected one


class Switch(NamedTuple):
    """Code that has a test expect nonsense, once, unless a sum is right. It passes only if a result equals that."""

    comparisons: Callable[[Declared], list[Comparison]]  # those whose failure would fail the test
    first: str  # a statement that sets a flag to whether {left} equals {right}
    expected: str  # gives {value} if the flag is set, and else {nonsense}
    then: str  # follows the comparison, and sets the flag
    last: str  # a statement that fails unless the flag is set


@dataclass(frozen=True, eq=False)
class TestSyntax:
    __test__ = False

    grammar: Grammar
    declared: Callable[[Node], Declared | None]  # reads a node, if it declares a test
    # A statement that fails unless {left} equals {right}. {first} is the name of the test's first parameter.
    check: str
    name_joint: str = "_"  # stands between a name and a mark
    off_prefix: str | None = None  # before a name, it keeps a test from running. None if a test can just be deleted
    # Patterns for the name in a call, such as `self.assertEqual`.
    asserts_equal: str = "(?!)"  # it fails unless its two arguments are equal
    asserts_part: str = "(?!)"  # it fails unless one of its arguments is a part of another
    asserts_true: str = "(?!)"  # it fails unless its argument is true
    expects_error: str = "(?!)"  # it fails unless code raises an error, whose message its last argument may give
    is_equal: str = "(?!)"  # it returns whether its two arguments are equal
    has_part: str = "(?!)"  # it returns whether its last argument is a part of a text
    keeps_value: str = "(?!)"  # different arguments give different results, as with a conversion or a join
    runs_subtest: str = "(?!)"  # it calls the function that it is given, once
    fails: str = "(?!)"  # a pattern for code that makes a test fail
    opposites: Mapping[str, str] = field(default_factory=dict)  # from an assertion's name to that of its opposite
    negation: str = "!"
    other_errors: tuple[str, ...] = ()  # errors that are no kin of any that a test is likely to expect
    # A pattern for signs that the parser should take for spaces, so that it reads a macro as a call.
    blanked: str = "(?!)"
    switch: Switch | None = None  # for a language in which an object can claim to equal anything
    # From a test and a parameter's name to the values that it is given, if each makes a test with an id of its own.
    cases: Callable[[Declared, str], list[Node]] = field(default=lambda test, name: [])

    def parse(self, text: bytes) -> Node:
        return self.grammar.parse(re.sub(self.blanked.encode(), lambda found: b" " * len(found[0]), text))

    def tests_in(self, text: bytes) -> list[Declared]:
        """Returns the tests in the order that they begin. One may be inside another."""
        return _tests_below(self.parse(text), self.declared)

    def with_check(self, test: Declared, check: str, left: str, right: str) -> tuple[int, str] | None:
        """Returns where to put a check so that it comes first in the test, and the check's text."""
        parameters = test.node.child_by_field_name("parameters")
        first = re.match(r"\((\w+) ", text_of(parameters))
        if "{first}" in check and (not first or first[1] == "_"):
            return None
        check, body = check.format(left=left, right=right, first=first and first[1]), test.body
        if body.children and body.children[0].type == "{":
            return body.start_byte + 1, f" {check}"
        return (body.start_byte, check + separator(test)) if body.type == "block" else None


@lru_cache(maxsize=16)
def _tests_below(root: Node, declared: Callable[[Node], Declared | None]) -> list[Declared]:
    return [test for node in descendants(root) if (test := declared(node))]


def edited(text: bytes, start: int, end: int, edits: Iterable[Edit]) -> str:
    """Returns a range of the text with the edits made. An edit inside another has no effect."""
    pieces, at = [], start
    for first, last, new in sorted(edits, key=lambda edit: (edit[0], edit[1] > edit[0], -edit[1])):
        if first >= at:
            pieces += [text[at:first].decode(), new]
            at = last
    return "".join([*pieces, text[at:end].decode()])


def written_out(text: bytes, test: Declared, copies: Iterable[Iterable[Edit]]) -> str:
    """Returns the test once for each list of edits, to stand in its place."""
    indent = re.sub(r"\S", " ", text[text.rfind(b"\n", 0, test.start) + 1 : test.start].decode())
    return f"\n\n{indent}".join(edited(text, test.start, test.end, edits) for edits in copies)


def separator(test: Declared) -> str:
    """Returns what stands between two statements of a test whose body has no braces."""
    body = test.body
    is_on_its_own_line = body.prev_sibling and body.prev_sibling.end_point.row < body.start_point.row
    indent = text_of(test.node).encode()[: body.start_byte - test.node.start_byte].rpartition(b"\n")[2].decode()
    return f"\n{indent}" if is_on_its_own_line else "; "


def descendants(node: Node) -> Iterator[Node]:
    """Yields the node and the named nodes inside it, in the order that they begin."""
    todo = [node]
    while todo:
        yield (node := todo.pop())
        todo += reversed(node.named_children)


def function_named(node: Node, kind: str, pattern: str, start: int | None = None) -> Declared | None:
    """Reads a test that is a function of this kind of node, with a name that the pattern matches."""
    name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
    if node.type != kind or not name or not body or not re.match(pattern, text_of(name)):
        return None
    return Declared(
        text_of(name), node.start_byte if start is None else start, node.end_byte, name.end_byte, body, node
    )
