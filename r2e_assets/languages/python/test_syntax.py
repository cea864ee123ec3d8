"""How pytest and unittest tests are written."""

import re
from typing import TYPE_CHECKING

from r2e_assets.languages.syntax import Grammar, field_of, text_of
from r2e_assets.languages.test_syntax import Declared, TestSyntax, function_named

if TYPE_CHECKING:
    from tree_sitter import Node


def _declared(node: "Node") -> Declared | None:
    outer = node.parent if node.parent and node.parent.type == "decorated_definition" else node
    owner = outer.parent and outer.parent.parent
    if node.type != "function_definition" or (owner and owner.type == "function_definition"):
        return None
    return function_named(node, node.type, "(?i)test|check|should|it_", outer.start_byte)


def _cases(test: Declared, name: str) -> list["Node"]:
    """Reads a `parametrize` whose rows are written out."""
    for decorator in test.node.parent.named_children if test.node.parent else ():
        call = decorator.named_children[0] if decorator.type == "decorator" else decorator
        arguments = _items(field_of(call, "arguments"))
        if not text_of(field_of(call, "function")).endswith("parametrize") or len(arguments) < 2:
            continue
        names = re.findall(r"\w+", text_of(arguments[0]))
        if name not in names or arguments[1].type not in ("list", "tuple") or "indirect" in text_of(call):
            continue
        values = []
        for row in _items(arguments[1]):
            if text_of(field_of(row, "function")).endswith("param"):
                cells = _items(field_of(row, "arguments"))
            elif len(names) == 1 and arguments[0].type == "string":
                cells = [row]
            else:
                cells = _items(row) if row.type in ("list", "tuple") else []
            values += cells[names.index(name) : names.index(name) + 1]
        return values
    return []


def _items(node: "Node | None") -> list["Node"]:
    return [each for each in node.named_children if each.type != "comment"] if node else []


SYNTAX = TestSyntax(
    grammar=Grammar("tree_sitter_python:language"),
    declared=_declared,
    check="assert {left} == {right}",
    asserts_equal=r"(\w+\.)?(assert(Equals?|Is|(List|Tuple|Dict|Set|Sequence|MultiLine|Count)Equal)|assert_equal|eq_)",
    asserts_part=r"\w+\.assertIn",
    asserts_true=r"\w+\.assertTrue",
    expects_error=r"(\w+\.)?(raises|assertRaisesRegexp?|assertRaises)",
    has_part=r".*\.(startswith|endswith)",
    keeps_value=r"""(textwrap\.)?dedent|(""|''|"\\n"|'\\n')\.join|list|tuple""",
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
    cases=_cases,
)
