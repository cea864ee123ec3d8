"""How Rust's tests are written."""

import re
from typing import TYPE_CHECKING

from r2e_assets.languages.syntax import Grammar, text_of
from r2e_assets.languages.test_syntax import Declared, TestSyntax, function_named

if TYPE_CHECKING:
    from tree_sitter import Node


def _declared(node: Node) -> Declared | None:
    first, attributes = node, ""
    while node.type == "function_item" and (above := first.prev_named_sibling):
        if above.type != "attribute_item" and "comment" not in above.type:
            break
        first, attributes = above, attributes + text_of(above)
    if not re.search(r"#\[(\w+::)*(rs)?test\b", attributes) or "should_panic" in attributes:
        return None
    return function_named(node, node.type, "", first.start_byte)


GRAMMAR = Grammar(
    "tree_sitter_rust:language",
    named=(
        *("function_item", "function_signature_item", "struct_item", "enum_item", "enum_variant", "field_declaration"),
        *("trait_item", "impl_item", "mod_item", "type_item", "const_item", "static_item"),
    ),
    opaque=("block", "parameters", "token_tree"),
)
SYNTAX = TestSyntax(
    grammar=GRAMMAR,
    declared=_declared,
    check="assert_eq!({left}, {right});",
    asserts_equal=r"(\w+::)?assert_(eq|str_eq|equal|to_string)",
    asserts_true="assert",
    has_part=r".*\.(contains|starts_with|ends_with)",
    keeps_value=r'Some|Ok|Err|String::from|".*"\.(to_string|to_owned|into)',
    fails=r"panic\b",
    opposites={"assert_ne": "assert_eq"},
    blanked=r"(?:(?<=\bassert)|(?<=\bassert_eq)|(?<=\bassert_ne))!(?=\()|\bvec!(?=\[)",
)
