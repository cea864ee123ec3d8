"""The names that a Python file defines."""

import ast
import copy
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from r2e_assets.languages.syntax import Definition

_MAX_SUMMARY_CHARS = 900
_BETWEEN_BLOCKS = re.compile(r"(?<=\n\n\n)(?=def |class |@)")
Function = ast.FunctionDef | ast.AsyncFunctionDef

warnings.filterwarnings("ignore", module="<repository>")  # about a mined file's invalid escapes


def parse(text: str | bytes) -> ast.Module | None:
    """Returns the syntax tree, or None for text that is not Python."""
    try:
        return ast.parse(text, "<repository>")
    except SyntaxError, ValueError, RecursionError:
        return None


def definitions(path: str, text: str) -> dict[str, Definition]:
    if not path.endswith(".py"):
        return {}
    exports = path.endswith("__init__.py")
    # A file's versions have most blocks in common. A cut inside a string leaves a block that does not parse.
    blocks = [_definitions_in(block, exports) for block in _BETWEEN_BLOCKS.split(text)]
    if None in blocks:
        blocks = [_definitions_in(text, exports)]
    return {name: definition for block in blocks for name, definition in block or ()}


def stub(path: str, old: str, new: str) -> str:
    """A name that the base has in any way, as by an import, keeps its meaning."""
    added = definitions(path, new).keys() - set(re.findall(r"\w+", old))
    return old + "".join(f"\n{name} = None\n" for name in sorted(added) if name.isidentifier())


@lru_cache(maxsize=2048)
def _definitions_in(text: str, exports: bool) -> list[tuple[str, Definition]] | None:
    module = parse(text)
    return list(_walk(module.body, "", exports)) if module else None


def signature(node: Function | ast.ClassDef) -> str:
    bare = copy.copy(node)
    bare.body = [ast.Pass()]
    bare.decorator_list = [each for each in node.decorator_list if re.search("property|method", ast.unparse(each))]
    return ast.unparse(bare).rpartition(":")[0].strip()


def _walk(body: list[ast.stmt], prefix: str, exports: bool = False) -> Iterator[tuple[str, Definition]]:
    for node in body:
        if isinstance(node, Function):
            parameters = tuple(each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg))
            yield prefix + node.name, Definition(signature(node), parameters, _summary(node))
            if node.name == "__init__":
                for each in ast.walk(node):
                    if (
                        isinstance(each, ast.Attribute)
                        and isinstance(each.ctx, ast.Store)
                        and ast.unparse(each.value) == "self"
                    ):
                        yield prefix + each.attr, Definition(f"self.{each.attr}")
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name, Definition(signature(node), summary=_summary(node))
            yield from _walk(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    yield prefix + target.id, Definition(target.id)
        elif isinstance(node, ast.ImportFrom) and exports:
            yield from (
                (name, Definition(name, summary="exported"))
                for name in (each.asname or each.name for each in node.names)
            )
        elif isinstance(node, ast.If | ast.Try):
            yield from _walk(node.body + node.orelse, prefix, exports)


def _summary(node: Function | ast.ClassDef) -> str:
    """Returns the docstring's prose, which says what is wanted. Examples and directives are left out."""
    paragraphs = re.split(r"\n\s*\n", ast.get_docstring(node) or "")
    prose = " ".join(
        " ".join(each.split()) for each in paragraphs if ">>>" not in each and not each.startswith((" ", ".."))
    )
    prose = re.sub(r":(?:func|class|meth|attr|exc|data|mod):`~?", "`", prose)
    return prose if len(prose) <= _MAX_SUMMARY_CHARS else prose[:_MAX_SUMMARY_CHARS].rpartition(". ")[0] + "."
