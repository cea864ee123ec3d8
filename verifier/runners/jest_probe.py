"""Evidence runs under Node: coverage from V8, and a script that changes the date and the machine."""

from __future__ import annotations

import glob
import json
import os
from contextlib import suppress
from typing import Any

from verifier import workspace
from verifier.runners import Run


def prepare(run: Run) -> None:
    if run.config["probe"]["coverage"]:
        run.env["NODE_V8_COVERAGE"] = f"{run.scratch}/coverage"
    if run.config["probe"]["elsewhere"]:
        run.env["NODE_OPTIONS"] += f" --require {run.share('r2e_jest_probe.cjs')}"


def coverage(run: Run) -> list[dict[str, Any]]:
    ran = set()
    for name in filter(os.path.isfile, glob.glob(f"{run.scratch}/coverage/*.json")):
        with suppress(ValueError, LookupError, TypeError), open(name, "rb") as file:
            for script in json.load(file)["result"]:
                path = script["url"].partition(f"{workspace.ROOT}/")[2]
                called = (each["functionName"] for each in script["functions"] if each["ranges"][0]["count"])
                ran |= {f"{path}:{function}" for function in called if path}
    return [{"ran": sorted(ran)}]
