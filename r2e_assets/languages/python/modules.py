"""Finds the modules of a Python repository that can be imported."""

import re
import shlex
from collections.abc import Iterable, Iterator

from r2e_assets.core.records import Record
from r2e_assets.git.mirror import Tree

_MAX_MODULE_BYTES = 1 << 20
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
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


def is_in_a_package(tree: Tree, path: str) -> bool:
    top = re.match(r"(src/|lib/)?\w+/", path)
    return bool(top and f"{top[0]}__init__.py" in tree.sizes)


def holds_tests(path: str, text: str) -> bool:
    declares = re.search(r"(?m)^\s*(async )?def test|^class Test|TestCase\)", text)
    return bool(declares) and path.endswith(".py") and not path.endswith("conftest.py")


def collected(tree: Tree) -> list[str]:
    """Returns the globs of pytest's `python_files` setting."""
    settings = "\n".join(tree.texts(path for path in _PYTEST_SETTINGS if path in tree.sizes).values())
    values = re.findall(r"(?m)^python_files\s*=\s*(\[[^\]]*\]|.*(?:\n[ \t]+\S.*)*)", settings)
    return [glob for name in re.findall(r"[\w*?./-]+", " ".join(values)) for glob in (name, f"*/{name}")]


def imported_files(path: str, text: str) -> Iterator[str]:
    """Reads only the imports that run when the module is loaded."""
    root = "".join(re.findall(r"^(?:src|lib)/", path))
    for dots, module, names in re.findall(r"(?m)^(?:from (\.*)([\w.]*) )?import (\([^)]*\)|.*)", text):
        folder = path.split("/")[: -len(dots)] if dots else root.split("/")
        for name in ["", *re.findall(r"[\w.]+", names)]:
            parts = list(filter(None, [*folder, *module.split("."), *name.split(".")]))
            for stem in ("/".join(parts[:end]) for end in range(1, len(parts) + 1)):
                yield from (f"{stem}.py", f"{stem}/__init__.py")


def _import_root(tree: Tree, path: str) -> str | None:
    folders = ["", *(path[: slash.end()] for slash in re.finditer("/", path))]
    for root, inner in zip(folders, [*folders[1:], None], strict=True):
        if root.endswith(("src/", "lib/")) or "/" not in path or f"{inner}__init__.py" in tree.sizes:
            return root
    return None
