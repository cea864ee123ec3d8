"""How Go's source is written."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from r2e_assets.languages import nodes
from r2e_assets.languages.code_syntax import TO_DO, CodeSyntax
from r2e_assets.languages.go.test_syntax import GRAMMAR
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import descendants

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


def _is_needed_to_build(statement: Node) -> bool:
    """Go refuses a function without its last `return`, and a variable that is never used."""
    holders = list(nodes.ancestors(statement))
    around = next(each for each in holders if each.type not in nodes.SEQUENCES)
    if statement.type == "return_statement" and around.type in nodes.FUNCTIONS:
        return True
    inside = _names_in(statement)
    for holder in holders:
        declarations = (each for each in holder.named_children if each.type == "short_var_declaration")
        declared = {name for each in declarations for name in _names_in(field_of(each, "left") or each)}
        if used := declared.intersection(inside) - {"_"}:
            outside = _names_in(holder) - inside
            if any(outside[name] == 1 for name in used):
                return True
    return False


def _names_in(node: Node) -> Counter[str]:
    return Counter(text_of(each) for each in descendants(node) if each.type == "identifier")


CODE = CodeSyntax(
    grammar=GRAMMAR,
    failing='panic("not written")',
    unwritten=_unwritten,
    private_names=r"[a-z]+[A-Z]\w*",
    private_functions=r"func (\([^)]*\) )?[a-z]",
    refuses_unused_imports=True,
    is_needed_to_build=_is_needed_to_build,
)
