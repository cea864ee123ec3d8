"""Finds the host's language runtimes, which stand in for a base image under bubblewrap."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from r2e_assets.core.records import Record

_LANGUAGES = Path(__file__).parents[1] / "languages"


class Runtime(Record):
    """A language folder's runtime.toml. Python's has no commands, since every image needs one for the verifier."""

    version_command: tuple[str, ...] = ()
    prefix_command: tuple[str, ...] = ()  # prints the folder that holds the runtime's `bin`
    parts: tuple[str, ...] = ()  # what is its own there, if that folder is /usr/local, which other software shares
    programs: tuple[str, ...] = ()  # what its image has in /usr/bin beyond Debian's slim image
    caches: tuple[str, ...] = ()  # what its tools leave in a workspace, as lines of a .gitignore


@cache
def known() -> dict[str, Runtime]:
    files = sorted(_LANGUAGES.glob("*/runtime.toml"))
    return {path.parent.name: Runtime.model_validate(tomllib.loads(path.read_text())) for path in files}


def cache_patterns() -> list[str]:
    return [pattern for runtime in known().values() for pattern in runtime.caches]


@cache
def prefix(runtime: str, version: str) -> Path | None:
    """Returns the folder that holds the runtime's `bin`. An empty version means any."""
    if runtime == "python":
        return _python(version)
    found = host_release(runtime)
    if not found or (version and not f"{found}.".startswith(f"{version}.")):
        return None
    return Path(_ask(known()[runtime].prefix_command))


@cache
def host_version(runtime: str) -> str:
    """Returns what the host's runtime prints as its version, or nothing when the host has none."""
    return _ask(known().get(runtime, Runtime()).version_command)


def host_release(runtime: str) -> str:
    """Returns just the numbers of that version, such as 1.95.0."""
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


def _ask(command: Sequence[str]) -> str:
    if not command or not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, cwd="/", stdin=subprocess.DEVNULL).stdout.strip()
