"""Removes an image's other copies of the project. pip and setuptools carry several, perhaps of a later date."""

import re
from collections.abc import Iterable

from r2e_assets.core.templating import render
from r2e_assets.git.mirror import Tree

_PACKAGE = re.compile(r"((?:src/|lib/)?(\w+))/__init__\.py", re.ASCII)
_SHARES_ITS_NAME = re.compile(r"extend_path|declare_namespace")


def packages_in(paths: Iterable[str]) -> dict[str, str]:
    """Returns the folder of each top-level package, by its name."""
    return {found[2]: found[1] for found in map(_PACKAGE.fullmatch, paths) if found}


def purge(tree: Tree, packages: dict[str, str], below: str = "/usr/local/lib") -> list[str]:
    """Returns a line of shell that turns the copies into links to the workspace. A shared namespace stays."""
    texts = tree.texts(f"{folder}/__init__.py" for folder in packages.values())
    own = {
        name: folder
        for name, folder in packages.items()
        if not _SHARES_ITS_NAME.search(texts.get(f"{folder}/__init__.py", ""))
    }
    return [" ".join(render(__package__, "purge.sh", packages=own, below=below).split())] if own else []
