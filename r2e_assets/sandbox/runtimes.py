"""Finds the host's language runtimes, which stand in for a base image under bubblewrap."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from uv import find_uv_bin

_PREFIX_COMMANDS = {
    "go": ["go", "env", "GOROOT"],
    "rust": ["rustc", "--print", "sysroot"],
    "node": ["node", "-p", "path.resolve(fs.realpathSync(process.execPath), '../..')"],
}
_VERSION_COMMANDS = {
    "go": ["go", "env", "GOVERSION"],
    "rust": ["rustc", "--version"],
    "node": ["node", "--version"],
}


@cache
def prefix(runtime: str, version: str) -> Path | None:
    """The folder that holds the runtime's `bin`. An empty version means any."""
    if runtime == "python":
        return _python(version)
    found = host_release(runtime)
    if not found or (version and not f"{found}.".startswith(f"{version}.")):
        return None
    return Path(_ask(_PREFIX_COMMANDS[runtime]))


@cache
def host_version(runtime: str) -> str:
    """As `rustc 1.95.0 (...)`, or empty when the host has none."""
    return _ask(_VERSION_COMMANDS[runtime])


def host_release(runtime: str) -> str:
    """As `1.95.0`, or empty."""
    found = re.search(r"\d+(\.\d+)+", host_version(runtime))
    return found[0] if found else ""


def _python(version: str) -> Path | None:
    if (
        not version
        and _ask(["/usr/bin/python3", "-ISc", "import ctypes, json, sys; print(sys.hexversion >= 0x3080000)"]) == "True"
    ):
        return Path("/usr")  # it needs no mount, and distributions' builds start quicker
    if version in ("", f"{sys.version_info.major}.{sys.version_info.minor}"):
        return Path(sys.base_prefix).resolve()
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    for python in sorted(pyenv.glob(f"{version}.*/bin/python{version}"), reverse=True):
        return python.resolve().parent.parent
    listed = _ask([find_uv_bin(), "python", "list", f"cpython@{version}", "--only-installed", "--output-format=json"])
    for entry in json.loads(listed or "[]"):
        return Path(_ask([entry["path"], "-Ic", "import sys; print(sys.base_prefix)"])).resolve()
    return None


def _ask(command: list[str]) -> str:
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, cwd="/", stdin=subprocess.DEVNULL).stdout.strip()
