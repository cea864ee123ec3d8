"""Runs a task's own scripts in the order that Harbor does: the agent, the collect command, a separate verifier."""

import json
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from r2e_assets.files import read_files, write_files
from r2e_assets.models import Trial
from r2e_assets.sandbox.base import Command, Sandbox, read_log
from r2e_assets.tasks.read import Task
from verifier.patch import to_lf

LOG_CHARS = 20_000
_PATCH = "artifacts/agent.patch"
_AGENT_TIMEOUT_SEC = 600
_SCRIPTS = {
    "nop": "true",
    "oracle": "bash /solution/solve.sh",
    "patch": "[ ! -s /solution/patch.diff ] || git apply --whitespace=nowarn /solution/patch.diff",
}


def run_trial(
    sandbox: Sandbox, image: Any, task: Task, agent: str, patch: bytes = b"", env: Mapping[str, str] | None = None
) -> Trial:
    """`agent` is nop, oracle, or patch to apply `patch`."""
    with sandbox.home.scratch(in_memory=True) as scratch:
        logs = _new_logs(scratch / "logs")
        inputs = {}
        if agent != "nop":
            inputs["/solution"] = scratch / "solution"
            files = read_files(task.folder / "solution") if agent == "oracle" else {"patch.diff": to_lf(patch)}
            write_files(inputs["/solution"], files)
        collect = [hook["command"] for hook in task.table("verifier").get("collect", [])]
        script = "\n".join([f"{_SCRIPTS[agent]}; status=$?", *collect, "exit $status"])
        worked = sandbox.run(image, Command(script, logs, _AGENT_TIMEOUT_SEC, inputs))
        handed_over = read_log(logs, _PATCH) or b""
    seconds = task.table("verifier").get("timeout_sec", 600)
    trial = grade(sandbox, image, task.folder / "tests", handed_over, seconds, env)
    note = f"the patch did not apply: {worked.output.decode(errors='replace').strip()}" if worked.code else ""
    return trial.but(agent=agent, note=note)


def grade(
    sandbox: Sandbox, image: Any, tests: Path, patch: bytes, seconds: float, env: Mapping[str, str] | None = None
) -> Trial:
    """The verifier's half of a trial."""
    started_at, clock = datetime.now(UTC), time.monotonic()
    env = env or {}
    # Only the diff verifier, which runs none of the agent's code, may reach a judge.
    judged = not (tests / "config.json").exists() and any("API_KEY" in name or "ENDPOINT" in name for name in env)
    with sandbox.home.scratch(in_memory=True) as scratch:
        logs = _new_logs(scratch / "logs")
        (logs / _PATCH).write_bytes(patch)
        done = sandbox.run(image, Command("bash /tests/test.sh", logs, seconds, {"/tests": tests}, env, judged))
        reward, details, outcomes = (
            read_log(logs, f"verifier/{name}") for name in ("reward.txt", "reward-details.json", "test-outcomes.json")
        )
    log = done.output.decode(errors="replace")[-LOG_CHARS:]
    error = None
    if done.stopped:
        error = f"the verifier was stopped at the cap on {done.stopped}"
    elif not reward:
        error = log.strip().rpartition("\n")[2] or "the verifier wrote no reward"
    return Trial(
        id=uuid.uuid4().hex,
        agent="",
        sandbox=sandbox.name,
        started_at=started_at,
        seconds=round(time.monotonic() - clock, 3),
        reward=float(reward) if reward and not error else None,
        error=error,
        details=json.loads(details) if details and not error else None,
        tests=json.loads(outcomes) if outcomes and not error else {},
        log=log,
    )


def _new_logs(logs: Path) -> Path:
    for name in ("verifier", "artifacts"):
        (logs / name).mkdir(parents=True)
    return logs
