"""How Rust's source is written."""

from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.rust.test_syntax import GRAMMAR

CODE = CodeSyntax(
    grammar=GRAMMAR,
    failing="todo!()",
    returning="({value}).into()",
    annotations=("attribute_item", "inner_attribute_item"),
)
