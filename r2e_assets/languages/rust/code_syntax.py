"""How Rust's source is written."""

from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.rust.test_syntax import GRAMMAR

CODE = CodeSyntax(
    grammar=GRAMMAR,
    failing="todo!()",
    unwritten=lambda function: ["todo!()"],
    private_functions=r"(pub\(\w+\) )?((const|async|unsafe) )*fn ",
    returning="({value}).into()",
    annotations=("attribute_item", "inner_attribute_item"),
)
