"""How Python's source is written."""

from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.python.test_syntax import SYNTAX

CODE = CodeSyntax(
    grammar=SYNTAX.grammar,
    failing="raise NotImplementedError",
    unwritten=lambda function: ["raise NotImplementedError"],
    returning="return {value}",
    raising="raise {error}({message})",
    empty="pass",
    negation="not ",
    truths=("True", "False"),
    has_truthiness=True,
    annotations=("type", "type_alias_statement", "type_parameter"),
    unread=r"if (\w+\.)?TYPE_CHECKING:|@(\w+\.)?overload\b|__(all|version|slots)__\b|\w+: [^=\n]+$",
    private_names=r"_(?!_\w+__$)\w+",
    private_functions=r"(async )?def _(?!_\w+__\b)",
)
