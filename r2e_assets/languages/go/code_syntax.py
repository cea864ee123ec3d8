"""How Go's source is written."""

from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.go.test_syntax import GRAMMAR

CODE = CodeSyntax(grammar=GRAMMAR, failing='panic("not written")', private_names=r"[a-z]+[A-Z]\w*")
