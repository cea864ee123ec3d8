"""Finds, for all functions at once, where their bodies have copies and how tests and docstrings call them."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import zipfile
from collections import defaultdict
from contextlib import suppress
from typing import Any, Iterator

from .record import instrument

_COPIED_SHARE = 0.8
_MIN_LINE_CHARS = 8
_MAX_FILE_BYTES = 4 << 20
_DOCTESTS = "import doctest, json, sys, r2e_probe.outcomes as o; doctest.testmod(o.load(json.loads(sys.argv[1])))"


def copies(functions: list[dict[str, Any]]) -> dict[str, str]:
    """Maps each function whose body can be read elsewhere to a file that holds most of its lines, close together."""
    bodies, wanted, found = {}, defaultdict(list), {}
    for function in functions:
        with open(function["path"], "rb") as file:
            lines = list(map(_squeezed, file.read().splitlines()[function["start"] : function["end"]]))
        body = {line for line in lines if len(line) >= _MIN_LINE_CHARS} or set(lines)
        bodies[function["key"]] = sum(map(len, body))
        for line in body - {b""}:
            wanted[line].append(function)
    for path, content in _files():
        hits = defaultdict(list)
        for number, line in enumerate(map(_squeezed, content.splitlines())):
            for function in wanted.get(line, ()):
                start, end = function["start"], function["end"]
                if path != f"/workspace/{function['path']}" or not start <= number < end:
                    hits[function["key"], 2 * (end - start)].append((number, line))
        for (key, span), places in hits.items():
            for at, (first, _) in enumerate(places):
                near = {line for number, line in places[at : at + span] if number < first + span}
                if sum(map(len, near)) >= _COPIED_SHARE * bodies[key]:
                    found[key] = path
    return found


def _squeezed(line: bytes) -> bytes:
    """Returns the line without spaces, comments, a doctest's prompt or a choice of quotes."""
    return line.partition(b"#")[0].translate(None, b" \t").lstrip(b">.").replace(b"'", b'"')


def _files() -> Iterator[tuple[str, bytes]]:
    for top in sorted({"/workspace", "/opt/r2e/project", sys.prefix, os.path.dirname(os.__file__)}):
        for folder, inner, names in os.walk(top):
            if folder == "/workspace":
                inner.remove(".git")  # the start patch takes the original out of it
            for path in (os.path.join(folder, name) for name in sorted(names)):
                with suppress(OSError, RuntimeError, zipfile.BadZipFile):
                    if path.endswith((".whl", ".zip", ".egg")):
                        with zipfile.ZipFile(path) as archive:
                            yield from (
                                (path, archive.read(name)) for name in archive.namelist() if name.endswith(".py")
                            )
                    elif (top == "/workspace" or path.endswith(".py")) and os.path.getsize(path) <= _MAX_FILE_BYTES:
                        with open(path, "rb") as file:
                            yield path, file.read()


def _run(command: list[str], seconds: int) -> None:
    """Runs a command that records calls. What was recorded before a time-out still counts."""
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    with open("/probe/job.json") as file:
        job = json.load(file)
    copied, calls = copies(job["functions"]), defaultdict(list)
    instrument(job)
    _run(["bash", "-c", job["command"]], job["seconds"])
    for module in job["with_doctests"]:
        _run([sys.executable, "-c", _DOCTESTS, json.dumps(module)], job["seconds"] // len(job["with_doctests"]) + 1)
    with open("/logs/calls") as file:
        for line in file:
            with suppress(ValueError):
                key, call = json.loads(line)
                calls[key].append(call)
    with open("/logs/result", "w") as file:
        json.dump({"copies": copied, "calls": calls}, file)


if __name__ == "__main__":
    main()
