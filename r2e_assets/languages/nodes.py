"""The grammars' names for nodes. No name means one thing in one of them and another thing in another."""

import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from r2e_assets.languages.syntax import field_of, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

NUMBERS = {"integer", "float", "int_literal", "float_literal", "integer_literal", "number"}
STRINGS = {"string", "template_string", "interpreted_string_literal", "raw_string_literal", "string_literal"}
BOOLEANS = {"true", "false", "boolean_literal"}
NOTHINGS = {"none", "null", "undefined"}
COLLECTIONS = {
    *("list", "tuple", "set", "dictionary", "array", "object", "array_expression", "tuple_expression"),
    *("composite_literal", "literal_value", "struct_expression", "field_initializer_list", "concatenated_string"),
}
WRAPPERS = {"parenthesized_expression", "literal_element", "expression_list", "reference_expression", "unary_operator"}
PAIRS = {"pair", "keyed_element", "field_initializer"}
SEQUENCES = {"block", "statement_block", "statement_list", "expression_statement", "await_expression", "await"}
LOOPS = {"for_statement", "for_in_statement", "for_expression"}
CONDITIONS = {"if_statement", "if_expression"}
EXITS = re.compile(r"(return|continue|break)_(statement|expression)")
FUNCTIONS = {
    *("function_definition", "lambda", "func_literal", "function_expression", "function_declaration"),
    *("arrow_function", "method_definition", "closure_expression", "function_item", "method_declaration"),
}
CALLS = {"call", "call_expression"}
OPERATIONS = {"binary_expression", "comparison_operator", "boolean_operator", "binary_operator"}
ASSIGNMENTS = {
    *("assignment", "short_var_declaration", "assignment_statement", "var_spec", "const_spec"),
    *("variable_declarator", "assignment_expression", "let_declaration"),
}
IMPORTS = {
    "import_statement",
    "import_from_statement",
    "future_import_statement",
    "import_declaration",
    "use_declaration",
}
LITERALS = NUMBERS | STRINGS | BOOLEANS | NOTHINGS


def callee(call: Node) -> str:
    return text_of(field_of(call, "function", "macro", "constructor"))


def arguments(call: Node) -> list[Node]:
    return parts(field_of(call, "arguments"))


def parts(node: Node | None) -> list[Node]:
    """Returns the named children, without comments."""
    return [each for each in node.named_children if "comment" not in each.type] if node else []


def ancestors(node: Node) -> Iterator[Node]:
    """Yields the nodes that hold this one, from the innermost."""
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def enclosing(node: Node, kinds: Container[str]) -> Node | None:
    return next((each for each in ancestors(node) if each.type in kinds), None)


def rows(node: Node) -> range:
    """Returns the node's lines, counted from 0."""
    return range(node.start_point.row, node.end_point.row + 1)


def is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and all(each.type in STRINGS for each in node.named_children)


def string_content(node: Node) -> str:
    """Returns what stands between a string's quotes, as it is written."""
    found = re.fullmatch(r"""(?s)\w*(#*)("{3}|'{3}|["'`/])(.*)\2\1\w*""", text_of(node))
    return found[3] if found else text_of(node)


def string_value(node: Node) -> str:
    """Returns that, or the same of each string that a concatenation joins."""
    return "".join(map(string_content, parts(node) if node.type == "concatenated_string" else [node]))
