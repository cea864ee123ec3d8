"""Runs a task's own scripts in the order that Harbor does: the agent, the collect command, a separate verifier."""

import json
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from r2e_assets.core.errors import Fault
from r2e_assets.core.files import read_files
from r2e_assets.core.records import Trial
from r2e_assets.sandbox.base import Image
from r2e_assets.sandbox.session import Session
from r2e_assets.tasks.read import Task
from verifier.patch import to_lf

LOG_CHARS = 20_000
_PATCH = "/logs/artifacts/agent.patch"
_RESULTS = "/logs/verifier"
_AGENT_TIMEOUT_SEC = 600
_SCRIPTS = {
    "nop": "true",
    "oracle": "bash /solution/solve.sh",
    "patch": "[ ! -s /solution/patch.diff ] || git apply --whitespace=nowarn /solution/patch.diff",
}


class _Work(NamedTuple):
    agent: str
    patch: bytes  # what the collect command took
    note: str


def run_trial(image: Image, task: Task, agent: str, patch: bytes = b"", env: Mapping[str, str] | None = None) -> Trial:
    """Runs and grades one attempt. `agent` is nop, oracle, or patch to apply `patch`."""
    with image.open() as session:
        work = _work(session, task, agent, patch)
    return _graded(image, task, work, env)


def run_oracle_and_nop(image: Image, task: Task) -> tuple[Trial, Trial]:
    """The two agents share a session, since the no-op leaves it as it was. Each has a verifier of its own."""
    with image.open() as session:
        nop, oracle = _work(session, task, "nop"), _work(session, task, "oracle")
    return _graded(image, task, oracle), _graded(image, task, nop)


def _work(session: Session, task: Task, agent: str, patch: bytes = b"") -> _Work:
    if agent != "nop":
        solution = read_files(task.folder / "solution") if agent == "oracle" else {"patch.diff": to_lf(patch)}
        session.put(_below("/solution", solution))
    collect = [hook["command"] for hook in task.table("verifier").get("collect", [])]
    script = "\n".join(["exec 2>&1", f"{_SCRIPTS[agent]}; status=$?", *collect, "exit $status"])
    done = session.exec(script, _AGENT_TIMEOUT_SEC)
    if done.stopped:
        raise Fault(f"the {agent} agent was stopped at the cap on {done.stopped}")
    note = f"the patch did not apply: {done.log.strip()}" if done.code else ""
    return _Work(agent, session.get(_PATCH).get(_PATCH, b""), note)


def _graded(image: Image, task: Task, work: _Work, env: Mapping[str, str] | None = None) -> Trial:
    seconds = task.table("verifier").get("timeout_sec", 600)
    trial = grade(image, read_files(task.folder / "tests"), work.patch, seconds, env)
    return trial.replace(agent=work.agent, note=work.note)


def grade(
    image: Image, tests: Mapping[str, bytes], patch: bytes, seconds: float, env: Mapping[str, str] | None = None
) -> Trial:
    """Runs the verifier's half of a trial. `tests` holds the files of the task's folder of that name."""
    started_at, clock = datetime.now(UTC), time.monotonic()
    # Only the diff verifier, which runs none of the agent's code, may reach a judge.
    has_judge = "config.json" not in tests and any("API_KEY" in name or "ENDPOINT" in name for name in env or {})
    files = {**_below("/tests", tests), _PATCH: patch}
    done, results = image.run("bash /tests/test.sh", seconds, files, env, network=has_judge, results=_RESULTS)
    reward, details, outcomes = (
        results.get(f"{_RESULTS}/{name}") for name in ("reward.txt", "reward-details.json", "test-outcomes.json")
    )
    log = done.log[-LOG_CHARS:]
    error = None
    if done.stopped:
        error = f"the verifier was stopped at the cap on {done.stopped}"
    elif not reward:
        error = log.strip().rpartition("\n")[2] or "the verifier wrote no reward"
    return Trial(
        id=uuid.uuid4().hex,
        agent="",
        sandbox=image.sandbox.name,
        started_at=started_at,
        seconds=round(time.monotonic() - clock, 3),
        reward=float(reward) if reward and not error else None,
        error=error,
        details=json.loads(details) if details and not error else None,
        tests=json.loads(outcomes) if outcomes and not error else {},
        log=log,
    )


def _below(folder: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}
