"""Finds the modules of a Python repository that can be imported."""

import re
import shlex
from collections.abc import Iterable

from r2e_assets.core.records import Record
from r2e_assets.git.mirror import Tree

_MAX_MODULE_BYTES = 1 << 20
_NOT_LIBRARY = re.compile(r"(^|/)(examples?|benchmarks?|scripts?|_?vendor(ed)?|\.\w+)/|(^|/)(setup|__main__)\.py$")


class Module(Record):
    path: str
    root: str  # the folder that it is imported from

    @property
    def name(self) -> str:
        return self.path[len(self.root) : -len(".py")].removesuffix("/__init__").replace("/", ".")

    @property
    def package(self) -> str:
        return self.name.partition(".")[0]

    @property
    def import_check(self) -> str:
        """Returns a shell command that succeeds where the package and the test runner can both be imported."""
        code = f"import sys; sys.path.insert(0, sys.argv[1]); import pytest, {self.package}"
        return shlex.join(["python", "-c", code, f"/workspace/{self.root}"])

    @property
    def facts(self) -> dict[str, str]:
        return {"source_path": self.path, "import_root": self.root}


def modules_among(tree: Tree, paths: Iterable[str]) -> list[Module]:
    """Returns those of the files that are modules of the library, and not scripts, examples or vendored code."""
    modules = []
    for path in paths:
        if not path.endswith(".py") or tree.sizes[path] > _MAX_MODULE_BYTES or _NOT_LIBRARY.search(path):
            continue
        if (root := _import_root(tree, path)) is not None:
            modules.append(Module(path=path, root=root))
    return [module for module in modules if all(map(str.isidentifier, module.name.split(".")))]


def _import_root(tree: Tree, path: str) -> str | None:
    folders = ["", *(path[: slash.end()] for slash in re.finditer("/", path))]
    for root, inner in zip(folders, [*folders[1:], None], strict=True):
        if root.endswith(("src/", "lib/")) or "/" not in path or f"{inner}__init__.py" in tree.sizes:
            return root
    return None
