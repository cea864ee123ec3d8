"""Evidence runs under `go test`: coverage from Go's own profile."""

from __future__ import annotations

import os
from typing import Any

from verifier.runners import Run, tracked


def prepare(run: Run) -> None:
    if run.config["probe"]["coverage"]:
        flags = run.env.get("GOFLAGS", os.environ.get("GOFLAGS", ""))
        run.env["GOFLAGS"] = f"{flags} -coverpkg=./... -coverprofile={run.scratch}/profile"


def coverage(run: Run) -> list[dict[str, Any]]:
    """A profile's line is IMPORT_PATH/FILE:RANGE, the number of statements, and how often they ran."""
    profile = f"{run.scratch}/profile"
    if os.path.islink(profile) or not os.path.isfile(profile):
        return []
    with open(profile, errors="replace") as file:
        blocks = [line.split()[0].rpartition(":") for line in file if line.count(" ") == 2 and line.split()[-1] != "0"]
    sources = tracked(run, (".go",))
    paths = {
        name: max((path for path in sources if name.endswith(f"/{path}")), key=len, default=name)
        for name in {name for name, _, _ in blocks}
    }
    if run.config["probe"]["lines"]:
        return [{"ran": sorted({f"{paths[name]}:{line}" for name, _, span in blocks for line in _lines_of(span)})}]
    return [{"ran": sorted({f"{paths[name]}:{lines}" for name, _, lines in blocks})}]


def _lines_of(span: str) -> range:
    """Reads LINE.COLUMN,LINE.COLUMN."""
    first, last = (int(end.partition(".")[0]) for end in span.split(","))
    return range(first, last + 1)
