"""Evidence runs under pytest. The work is done by a second plugin."""

from __future__ import annotations

import json
from typing import Any

from verifier.runners import Run, json_lines


def prepare(run: Run) -> None:
    config = run.config
    run.share("r2e_pytest_probe.py")
    decisive = {
        **dict.fromkeys(config["fail_to_pass"] + config["pass_to_pass"], "failed"),
        **{test: "passed" for test, real in config["decoys"].items() if not real},
    }
    with open(f"{run.scratch}/r2e_pytest_probe.json", "w") as file:
        json.dump({**config["probe"], "decisive": decisive if config["probe"]["stops_early"] else {}}, file)
    run.env["PYTEST_ADDOPTS"] += " -p r2e_pytest_probe"
    if config["probe"]["explains"]:
        run.env["PYTEST_ADDOPTS"] += " --assert=rewrite"


def coverage(run: Run) -> list[dict[str, Any]]:
    entries = json_lines(run.read_scratch("r2e_pytest_probe.coverage"))
    return [entry for entry in entries if run.canary not in str(entry.get("test"))]
