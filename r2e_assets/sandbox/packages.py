"""Finds the files of the host's Debian packages, which stand in for those that a Dockerfile installs."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from r2e_assets.core.errors import Fault

COMPILERS = "build-essential"
_FIELDS = "${db:Status-Status}\t${binary:Package}\t${Package},${Provides}\t${Pre-Depends},${Depends}\n"


def files_of(packages: Sequence[str]) -> set[str]:
    """Returns the real paths that these packages hold, with all that they depend on."""
    if not packages or not shutil.which("dpkg-query"):
        if unknown := set(packages) - {COMPILERS}:
            raise Fault(f"bubblewrap can supply {' '.join(sorted(unknown))} only on a Debian system: use Docker")
        return set()
    installed: dict[str, tuple[str, list[str]]] = {}
    for status, package, names, depends in (line.split("\t") for line in _query("-Wf", _FIELDS)):
        if status == "installed":
            own, *provided = _names(names)
            installed[own] = package, _names(depends)
            for name in provided:
                installed.setdefault(name, installed[own])
    if missing := [name for name in packages if name not in installed]:
        raise Fault(f"bubblewrap uses this machine's packages: install {' '.join(missing)}, or use Docker")
    wanted, todo = set(), list(packages)
    while todo:
        package, needs = installed[todo.pop()]
        if package not in wanted:
            wanted.add(package)
            todo += [name for name in needs if name in installed]
    return set(map(os.path.realpath, _query("-L", *wanted)))


def _query(*arguments: str) -> list[str]:
    return subprocess.check_output(["dpkg-query", *arguments], text=True).splitlines()


def _names(field: str) -> list[str]:
    """Returns the packages in a dpkg field. Of several choices apt takes the first, so only that one counts."""
    return re.findall(r"(?:^|,)\s*([a-z0-9][\w.+-]*)", field)
