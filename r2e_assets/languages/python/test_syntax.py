"""How pytest and unittest tests are written."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from r2e_assets.languages.nodes import ancestors, parts
from r2e_assets.languages.pins import SWALLOWS
from r2e_assets.languages.syntax import Grammar, field_of, text_of
from r2e_assets.languages.test_syntax import Comparison, Declared, Switch, TestSyntax, descendants, function_named

if TYPE_CHECKING:
    from tree_sitter import Node

_ASSERTS_EQUAL = r"(\w+\.)?(assert(Equals?|Is|(List|Tuple|Dict|Set|Sequence|MultiLine|Count)Equal)|assert_equal|eq_)"
_PLAIN_BLOCKS = {"block", "for_statement", "while_statement", "if_statement", "elif_clause", "else_clause"}


def _declared(node: Node) -> Declared | None:
    if node.type != "function_definition":
        return None
    outer = node.parent if node.parent and node.parent.type == "decorated_definition" else node
    owner = outer.parent and outer.parent.parent
    if owner and owner.type == "function_definition":
        return None
    return function_named(node, node.type, "(?i)test|check|should|it_", outer.start_byte)


class Table(NamedTuple):
    """A `parametrize` whose rows are written out."""

    decorator: Node
    names: list[str]
    rows: list[list[Node]]


def tables(test: Declared, follows_names: bool = False) -> list[Table]:
    """Returns the test's tables, from the top down. A name can stand for rows that the file has elsewhere."""
    found = []
    for decorator in test.node.parent.named_children if test.start < test.node.start_byte and test.node.parent else ():
        call = decorator.named_children[0] if decorator.type == "decorator" else decorator
        arguments = parts(field_of(call, "arguments"))
        if not text_of(field_of(call, "function")).endswith("parametrize") or len(arguments) < 2:
            continue
        if (rows := _rows(arguments[1], follows_names)) and "indirect" not in text_of(call):
            names = re.findall(r"\w+", text_of(arguments[0]))
            is_single = len(names) == 1 and arguments[0].type == "string"
            found.append(Table(decorator, names, [_cells(row, is_single) for row in rows]))
    return found


def _rows(node: Node | None, follows_names: bool) -> list[Node]:
    if not node or node.type in ("list", "tuple"):
        return parts(node)
    if follows_names and node.type == "identifier":
        top = (each.named_children[0] for each in [*ancestors(node)][-1].named_children if each.named_child_count)
        values = (field_of(each, "right") for each in top if text_of(field_of(each, "left")) == text_of(node))
        return _rows(next((each for each in values if each and each.end_byte < node.start_byte), None), follows_names)
    is_a_sum = follows_names and text_of(field_of(node, "operator")) == "+"
    return [row for side in parts(node) for row in _rows(side, follows_names)] if is_a_sum else []


def _cells(row: Node, is_single: bool) -> list[Node]:
    if text_of(field_of(row, "function")).endswith("param"):
        return [each for each in parts(field_of(row, "arguments")) if each.type != "keyword_argument"]
    if is_single:
        return [row]
    return parts(row) if row.type in ("list", "tuple") else []


def _cases(test: Declared, name: str) -> list[Node]:
    columns = ((table.rows, table.names.index(name)) for table in tables(test) if name in table.names)
    return [cell for rows, at in columns for row in rows for cell in row[at : at + 1]]


def _comparisons(test: Declared) -> list[Comparison]:
    """A test that may return early has none, since it could pass without its last statement."""
    if _returns(test.body):
        return []
    return [found for statement in _statements(test.body) if (found := _comparison(statement))]


def _returns(node: Node) -> bool:
    is_own = node.type != "function_definition"
    return node.type == "return_statement" or (is_own and any(map(_returns, node.named_children)))


def _statements(node: Node) -> Iterator[Node]:
    """Leaves out those in a `try`, in a function, or in a `with` that may catch a failure."""
    is_with = node.type == "with_statement" and not SWALLOWS.search(text_of(node.named_children[0]))
    if node.type in _PLAIN_BLOCKS or is_with:
        for child in node.named_children:
            yield from _statements(child)
    elif node.type in ("assert_statement", "expression_statement"):
        yield node


def _comparison(statement: Node) -> Comparison | None:
    """If only one side calls something, the other is the expected one."""
    claim = statement.named_children[0]
    if statement.type == "assert_statement" and [each.type for each in claim.children if not each.is_named] == ["=="]:
        sides = parts(claim)
    elif re.fullmatch(_ASSERTS_EQUAL, text_of(field_of(claim, "function"))):
        sides = parts(field_of(claim, "arguments"))[:2]
    else:
        return None
    if len(sides) != 2 or any(side.type in ("keyword_argument", "list_splat", "dictionary_splat") for side in sides):
        return None
    plain = [side for side in sides if all(each.type != "call" for each in descendants(side))]
    return Comparison(statement, plain or sides)


SYNTAX = TestSyntax(
    grammar=Grammar("tree_sitter_python:language"),
    declared=_declared,
    check="assert {left} == {right}",
    asserts_equal=_ASSERTS_EQUAL,
    asserts_part=r"\w+\.assertIn",
    asserts_true=r"\w+\.assertTrue",
    expects_error=r"(\w+\.)?(raises|warns|assert(Raises|Warns)(Regexp?)?)",
    has_part=r".*\.(startswith|endswith)",
    keeps_value=r"""(textwrap\.)?dedent|(""|''|"\\n"|'\\n')\.join|list|tuple|repr""",
    fails=r"raise AssertionError|\w+\.fail\b",
    opposites={
        "assertFalse": "assertTrue",
        "assertIsNone": "assertIsNotNone",
        "assertIsNotNone": "assertIsNone",
        "assertNotEqual": "assertEqual",
        "assertNotIn": "assertIn",
        "assertIsInstance": "assertNotIsInstance",
    },
    negation="not ",
    other_errors=("FloatingPointError", "BufferError"),
    switch=Switch(
        _comparisons,
        first="_is_settled = {left} == {right}",
        expected='(({value}) if _is_settled else "{nonsense}")',
        then="; _is_settled = True",
        last="assert _is_settled",
    ),
    cases=_cases,
)
