"""How tests are written for jest, vitest, mocha, tape and `node --test`."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from r2e_assets.languages.syntax import Grammar, field_of, text_of
from r2e_assets.languages.test_syntax import Declared, TestSyntax, descendants

if TYPE_CHECKING:
    from tree_sitter import Node

_DECLARES = re.compile(r"(?s)(it|test|tape|specify|\w+\.test)(\.(concurrent|sequential))?(\.(each|for)\b.*)?")
_NAMED = (
    *("function_declaration", "generator_function_declaration", "class_declaration", "abstract_class_declaration"),
    *("method_definition", "public_field_definition", "variable_declarator", "assignment_expression", "pair"),
    *("interface_declaration", "type_alias_declaration", "enum_declaration", "property_signature", "method_signature"),
)
_OPAQUE = ("statement_block", "formal_parameters", "arguments")
_EXPECT = r"expect\(.*\)(\.(resolves|rejects))?"
_CHAI = r"(expect\(.*\)\.to|.*\.should)(\.(be|deep|have))*"


def _declared(node: Node) -> Declared | None:
    if node.type != "expression_statement" or not node.parent or node.parent.type not in ("program", "statement_block"):
        return None
    call = node.named_children[0]
    call = call.named_children[0] if call.type == "await_expression" else call
    arguments = field_of(call, "arguments")
    if not arguments or not arguments.named_children or not _DECLARES.fullmatch(text_of(field_of(call, "function"))):
        return None
    titles = [each for each in descendants(arguments.named_children[0]) if each.type in ("string", "template_string")]
    body = next(filter(None, (field_of(each, "body") for each in arguments.named_children[1:])), None)
    if not titles or not body:
        return None
    return Declared(text_of(titles[0])[1:-1], node.start_byte, node.end_byte, titles[0].end_byte - 1, body, node)


def grammar_of(path: str) -> Grammar:
    dialect = "typescript" if path.endswith("ts") else "tsx"  # TSX takes in JavaScript and JSX
    return Grammar(f"tree_sitter_typescript:language_{dialect}", _NAMED, _OPAQUE)


def syntax_of(path: str) -> TestSyntax:
    return replace(_SYNTAX, grammar=grammar_of(path))


_SYNTAX = TestSyntax(
    grammar=grammar_of(".js"),
    declared=_declared,
    check='if ({left} !== {right}) throw new Error("unequal");',
    name_joint=" ",
    asserts_equal=(
        r"(\w+\.)*(equals?|strictEquals?|deepEquals?|deepStrictEqual|same)"
        rf"|{_EXPECT}\.(toBe|toEqual|toStrictEqual|toHaveLength)|{_CHAI}\.(equals?|eql|lengthOf)"
    ),
    asserts_part=rf"{_EXPECT}\.(toContain|toThrow|toThrowError)|{_CHAI}\.(contain|include)",
    asserts_true=r"assert|\w+\.(ok|true|isTrue)",
    expects_error=r"""\w+(\.|\[["'])(throws|rejects|match)(["']\])?""",
    has_part=r".*\.(includes|startsWith|endsWith)",
    keeps_value=r"Buffer\.from|BigInt",
    fails=r"throw |\w+\.fail\b",
    opposites={"notOk": "ok", "notEqual": "equal", "toBeTruthy": "toBeFalsy", "toBeFalsy": "toBeTruthy"},
)
