"""pytest, which runs unittest suites too. The results come from a plugin, so any command that calls pytest works."""

from __future__ import annotations

import json
import os
import shlex
from typing import Iterator

from verifier import workspace
from verifier.runners import Run, json_lines

NAME = "pytest"
HAS_CANARY = True
CANARY_EXIT_CODES = (1,)

# Collecting garbage among pytest's own objects, and tearing them down, takes a quarter of a short run.
# A second process compiles the files that have no bytecode, which takes about as long as importing pytest.
# It skips a file that draws a warning, so that the project's own filters judge that.
_LAUNCHER = """
if __name__ == "__main__":
    import gc, os, sys
    gc.disable()
    if not os.fork():
        import _warnings
        _warnings.filters.insert(0, ("error", None, Warning, None, 0))
        sys.dont_write_bytecode = False
        for path in UNCOMPILED:
            try:
                type(__loader__)("module", path).get_code("module")
            except BaseException:
                pass
        os._exit(0)
    import pytest
    os.wait()
    code = pytest.main()
    sys.stdout.flush()
    os._exit(code)
"""
_MOST_COMPILED_BYTES = 1 << 20


def prepare(run: Run) -> str:
    config = run.config
    run.share("r2e_pytest_plugin.py")
    settings = {"seconds": config["test_timeout_sec"], "skip": config["deselect"], "only": config["only"]}
    settings.update(marks=config["twin_marks"], patched=[f"{workspace.ROOT}/{path}" for path in run.patched])
    with open(f"{run.scratch}/r2e_pytest_plugin.json", "w") as file:
        json.dump({"canary": run.canary, **settings}, file)
    run.env["PYTHONPATH"] = os.pathsep.join(filter(None, [run.scratch, os.environ.get("PYTHONPATH")]))
    # Plain asserts save rewriting each test module, which takes longer than most test files run.
    run.env["PYTEST_ADDOPTS"] = (
        "-p r2e_pytest_plugin -p no:randomly --assert=plain --tb=native --continue-on-collection-errors"
        f" --color=no --rootdir=/workspace -o required_plugins= -o cache_dir={run.scratch}/cache"
    )
    run.env["PYTHONHASHSEED"] = "0"  # or ids made from sets would differ between runs
    run.env["PYTHONDONTWRITEBYTECODE"] = "1"
    with open(f"{run.scratch}/pytest", "w") as file:
        file.write(f"UNCOMPILED = {_uncompiled(run)!a}{_LAUNCHER}")
    targets = [f"./{path}" for path in config["targets"]]
    return str(config["command"] or shlex.join(["python", f"{run.scratch}/pytest", "-q", *targets]))


def _uncompiled(run: Run) -> list[str]:
    """Returns the test files and the patched modules, as many as are quick to compile."""
    paths, room = [], _MOST_COMPILED_BYTES
    for name in dict.fromkeys([*run.config["targets"], *run.config["twins"], *run.patched]):
        path = os.path.join(workspace.ROOT, name)
        if name.endswith(".py") and os.path.isfile(path) and os.path.getsize(path) <= room:
            paths.append(path)
            room -= os.path.getsize(path)
    return paths


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    return ((str(event.get("id")), str(event.get("status"))) for event in json_lines(report))
