"""pytest, which runs unittest suites too. The results come from a plugin, so any command that calls pytest works."""

from __future__ import annotations

import json
import os
import shlex
from typing import Iterator

from verifier.runners import Run, json_lines

NAME = "pytest"
HAS_CANARY = True
CANARY_EXIT_CODES = ()  # the plugin keeps the canary out of the exit code

# Collecting garbage among pytest's own objects, and tearing them down, takes a quarter of a short run.
_LAUNCHER = """
if __name__ == "__main__":
    import gc, os, sys
    gc.disable()
    import pytest
    code = pytest.main()
    sys.stdout.flush()
    os._exit(code)
"""


def prepare(run: Run) -> str:
    config = run.config
    run.share("r2e_pytest_plugin.py")
    with open(f"{run.scratch}/r2e_pytest_plugin.json", "w") as file:
        json.dump({"canary": run.canary, "seconds": config["test_timeout_sec"], "skip": config["deselect"]}, file)
    run.env["PYTHONPATH"] = os.pathsep.join(filter(None, [run.scratch, os.environ.get("PYTHONPATH")]))
    # Plain asserts save rewriting each test module, which takes longer than most test files run.
    run.env["PYTEST_ADDOPTS"] = (
        "-p r2e_pytest_plugin -p no:randomly --assert=plain --tb=native --continue-on-collection-errors"
        f" --rootdir=/workspace -o required_plugins= -o cache_dir={run.scratch}/cache"
    )
    run.env["PYTHONHASHSEED"] = "0"  # or ids made from sets would differ between runs
    run.env["PYTHONDONTWRITEBYTECODE"] = "1"
    with open(f"{run.scratch}/pytest", "w") as file:
        file.write(_LAUNCHER)
    targets = [f"./{path}" for path in config["targets"]]
    return str(config["command"] or shlex.join(["python", f"{run.scratch}/pytest", "-q", *targets]))


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    return ((str(event.get("id")), str(event.get("status"))) for event in json_lines(report))
