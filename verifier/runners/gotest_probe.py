"""Evidence runs under `go test`: coverage from Go's own profile."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from verifier.runners import Run, json_lines, tracked
from verifier.runners.gotest_each_probe import blocks_in


def prepare(run: Run) -> None:
    probe = run.config["probe"]
    if probe["coverage"]:
        flags = run.env.get("GOFLAGS", os.environ.get("GOFLAGS", ""))
        run.env["GOFLAGS"] = f"{flags} -coverpkg=./... -coverprofile={run.scratch}/profile"
    if probe["coverage"] and probe["lines"] and "R2E_EXEC" in run.env:
        run.env["R2E_EXEC"] += f" python3 -IS {run.share('gotest_each_probe.py')} {run.scratch}/each"


def coverage(run: Run) -> list[dict[str, Any]]:
    """A block is IMPORT_PATH/FILE:RANGE."""
    each = [entry for entry in json_lines(run.read_scratch("each")) if run.canary not in entry["test"]]
    entries = each or [{"ran": blocks_in(run.read_scratch("profile"))}]
    sources, by_line = tracked(run, (".go",)), run.config["probe"]["lines"]

    @lru_cache(maxsize=None)
    def path_of(name: str) -> str:
        return max((path for path in sources if name.endswith(f"/{path}")), key=len, default=name)

    @lru_cache(maxsize=None)
    def places(block: str) -> list[str]:
        name, _, span = block.rpartition(":")
        return [f"{path_of(name)}:{each}" for each in (_lines_of(span) if by_line else [span])]

    return [{**entry, "ran": sorted({place for block in entry["ran"] for place in places(block)})} for entry in entries]


def _lines_of(span: str) -> range:
    """Reads LINE.COLUMN,LINE.COLUMN."""
    first, last = (int(end.partition(".")[0]) for end in span.split(","))
    return range(first, last + 1)
