"""How Go's source is written."""

import re
from typing import TYPE_CHECKING

from r2e_assets.languages import nodes
from r2e_assets.languages.code_syntax import TO_DO, CodeSyntax
from r2e_assets.languages.go.test_syntax import GRAMMAR
from r2e_assets.languages.syntax import field_of, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_ZEROS = {
    "string": '""',
    "bool": "false",
    r"u?int\d*|float\d+|byte|rune": "0",
    r"(?s)error|any|(\*|\[\]|map\[|func\b|chan\b|interface\b).*": "nil",
}


def _unwritten(function: Node) -> list[str]:
    """It returns zeros, since a panic would end every test of the package."""
    result = field_of(function, "result")
    if not result:
        return [TO_DO]
    listed = nodes.parts(result) if result.type == "parameter_list" else []
    if any(field_of(each, "name") for each in listed):
        return [TO_DO, "return"]
    return [TO_DO, f"return {', '.join(_zero(text_of(each)) for each in listed or [result])}"]


def _zero(kind: str) -> str:
    return next((zero for pattern, zero in _ZEROS.items() if re.fullmatch(pattern, kind)), f"*new({kind})")


CODE = CodeSyntax(
    grammar=GRAMMAR,
    failing='panic("not written")',
    unwritten=_unwritten,
    private_names=r"[a-z]+[A-Z]\w*",
    private_functions=r"func (\([^)]*\) )?[a-z]",
    refuses_unused_imports=True,
)
