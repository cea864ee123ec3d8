"""Evidence runs under Node: coverage from V8, and a script that changes the date and the machine."""

from __future__ import annotations

import glob
import itertools
import os
import re
from collections import defaultdict
from typing import Any, Iterator

from verifier import jail, workspace
from verifier.runners import Run, jest, json_lines

_TELL_EACH_TEST = ("tape", "mocha")


def prepare(run: Run) -> None:
    probe = run.config["probe"]
    if probe["coverage"] and probe["lines"] and jest.framework_in(run.config["command"].split())[0] in _TELL_EACH_TEST:
        os.mkdir(f"{run.scratch}/coverage")
        jail.chown(f"{run.scratch}/coverage")
        run.env["NODE_OPTIONS"] += f" --require {run.share('r2e_jest_lines_probe.cjs')}"
    elif probe["coverage"]:
        run.env["NODE_V8_COVERAGE"] = f"{run.scratch}/coverage"
    if probe["elsewhere"]:
        run.env["NODE_OPTIONS"] += f" --require {run.share('r2e_jest_probe.cjs')}"


def coverage(run: Run) -> list[dict[str, Any]]:
    """A place is a line where those are asked for and V8 ran the file as it is written, and otherwise a function."""
    records = [record for record in _records(run) if run.canary not in record.get("test", "")]
    sources = {path: _Source(path) for path in {path for record in records for path, _ in _scripts(record)}}
    as_written = {
        path
        for record in records
        for path, functions in _scripts(record)
        if path in run.config["probe"]["lines"] and sources[path].is_spanned_by(functions)
    }

    def places(record: dict[str, Any]) -> Iterator[str]:
        for path, functions in _scripts(record):
            called = (each["functionName"] for each in functions if each["ranges"][0]["count"])
            yield from (f"{path}:{each}" for each in (sources[path].lines(functions) if path in as_written else called))

    ran: dict[str, set[str]] = defaultdict(set)
    seconds: dict[str, float] = defaultdict(float)
    for record in records:
        ran[record.get("test", "")].update(places(record))
        seconds[record.get("test", "")] += record.get("seconds", 0)
    return [
        {
            "test": test,
            "seconds": seconds[test],
            "ran": sorted(own.union(*(ran.get(each, ()) for each in _above(test)))),
        }
        for test, own in ran.items()
    ]


def _above(test: str) -> list[str]:
    """Returns the groups that hold the test. What they run may be what it checks."""
    return [test[: found.start()] for found in re.finditer(" > ", test)]


class _Source:
    """V8 counts positions in units of UTF-16."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._ends: list[int] = []

    def is_spanned_by(self, functions: list[dict[str, Any]]) -> bool:
        if not self._ends:
            lines = re.findall(r"[^\n]*\n|[^\n]+|$", workspace.read(self._path).decode(errors="replace"))
            self._ends = list(itertools.accumulate(len(line.encode("utf-16-le")) // 2 for line in lines))
        whole = {"startOffset": 0, "endOffset": self._ends[-1]}
        return any(whole.items() <= each["ranges"][0].items() for each in functions)

    def lines(self, functions: list[dict[str, Any]]) -> Iterator[int]:
        """Yields those of which any part ran. An inner range comes after the one that holds it."""
        ran = bytearray(self._ends[-1])
        for each in (each for function in functions for each in function["ranges"]):
            start, end = each["startOffset"], min(each["endOffset"], len(ran))
            ran[start:end] = (b"\1" if each["count"] else b"\0") * (end - start)
        spans = enumerate(zip([0, *self._ends], self._ends), 1)
        return (number for number, (start, end) in spans if ran.find(1, start, end - 1) >= 0)


def _records(run: Run) -> Iterator[dict[str, Any]]:
    for name in filter(os.path.isfile, sorted(glob.glob(f"{run.scratch}/coverage/*.json"))):
        with open(name, "rb") as file:
            yield from json_lines(file.read())


def _scripts(record: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for script in record.get("result", ()):
        if (path := script["url"].partition(f"{workspace.ROOT}/")[2]) and "node_modules/" not in path:
            yield path, script["functions"]
