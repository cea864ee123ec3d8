"""How JavaScript's and TypeScript's source is written."""

from r2e_assets.languages.code_syntax import TO_DO, CodeSyntax
from r2e_assets.languages.node.test_syntax import grammar_of


def code_of(path: str) -> CodeSyntax:
    return CodeSyntax(
        grammar=grammar_of(path),
        failing='throw new Error("not written");',
        unwritten=lambda function: [TO_DO],  # under tape, an error would end every test of the file
        private_functions=r"(async )?(function\b|[_#(])",
        raising="throw new {error}({message});",
        has_truthiness=True,
        annotations=(
            *("type_annotation", "type_arguments", "type_parameters", "type_alias_declaration"),
            *("interface_declaration", "ambient_declaration", "function_signature"),
        ),
    )
