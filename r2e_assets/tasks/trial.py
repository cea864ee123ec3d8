"""Runs a task's own scripts in the order that Harbor does: the agent, the collect command, a separate verifier."""

import json
import math
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from r2e_assets.core.errors import Fault
from r2e_assets.core.files import read_files
from r2e_assets.core.patch_text import apply_flags
from r2e_assets.core.records import Trial
from r2e_assets.sandbox.base import Image
from r2e_assets.sandbox.session import Finished, Session
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.write import COLLECT_TIMEOUT_SEC

LOG_CHARS = 20_000
_PATCH = "/logs/artifacts/agent.patch"
RESULTS = "/logs/verifier"
_AGENT_TIMEOUT_SEC = 600
TIME_MARGIN, _LEAST_SEC = 3, 2


class NotCollected(Fault):
    """The collect command ran, and left no patch."""


class Work(NamedTuple):
    agent: str
    patch: bytes  # what the collect command took
    note: str = ""


def enough_seconds(usual_sec: float) -> int:
    """Returns how long to wait for code that may well loop, given what the gold patch takes."""
    return max(math.ceil(TIME_MARGIN * usual_sec), _LEAST_SEC)


def run_trial(image: Image, task: Task, agent: str, patch: bytes = b"", env: Mapping[str, str] | None = None) -> Trial:
    """Runs and grades one attempt. `agent` is nop, oracle, or patch to apply `patch`."""
    with image.open() as session:
        work = _patch(session, task, patch) if agent == "patch" else work_of(session, task, agent)
    trial = graded(image, task, work, env)
    return trial.replace(patch=work.patch) if agent == "patch" else trial


def run_oracle_and_nop(image: Image, task: Task, empty: Trial | None = None) -> tuple[Trial, Trial]:
    """The two agents share a session, since the no-op leaves it as it was. Each has a verifier of its own.

    `empty` is what that verifier has already made of an empty patch.
    """
    with image.open() as session:
        nop, oracle = work_of(session, task, "nop"), work_of(session, task, "oracle")
    return graded(image, task, oracle), empty if empty and not nop.patch else graded(image, task, nop)


def collect(session: Session, task: Task) -> bytes:
    """Ends the agent's processes, and returns its work as the task's collect command takes it."""
    session.end_processes()
    done = Finished(0)
    for hook in task.table("verifier").get("collect", []):
        done = session.exec(f"exec 2>&1\n{hook['command']}", COLLECT_TIMEOUT_SEC)
    patch = session.get(_PATCH).get(_PATCH) if session.is_open else None
    if patch is None or done.code:
        cause = f"it was stopped at the cap on {done.stopped}" if done.stopped else done.log.strip()[-LOG_CHARS:]
        raise NotCollected(f"the agent's work could not be collected: {cause}")
    return patch


def work_of(session: Session, task: Task, agent: str) -> Work:
    note = ""
    if agent == "oracle":
        session.put(_below("/solution", read_files(task.folder / "solution")))
        note = _failure_of(session, "bash /solution/solve.sh")
    return Work(agent, collect(session, task), note)


def _patch(session: Session, task: Task, patch: bytes) -> Work:
    """A patch that does not apply goes to the verifier as it is, so that the reward's details say so."""
    if not patch.strip():
        return work_of(session, task, "patch")
    session.put({"/tmp/given.patch": patch})
    note = _failure_of(session, f"git apply --whitespace=nowarn {' '.join(apply_flags(patch))} /tmp/given.patch")
    return Work("patch", patch if note else collect(session, task), note)


def _failure_of(session: Session, command: str) -> str:
    """Runs a command that applies a patch. Returns what went wrong, or nothing."""
    done = session.exec(command, _AGENT_TIMEOUT_SEC)
    if done.stopped:
        raise Fault(f"`{command}` was stopped at the cap on {done.stopped}")
    return f"the patch did not apply: {done.log.strip()}" if done.code else ""


def graded(image: Image, task: Task, work: Work, env: Mapping[str, str] | None = None) -> Trial:
    trial = grade(image, read_files(task.folder / "tests"), work.patch, task.verifier_timeout_sec, env)
    return trial.replace(agent=work.agent, note=work.note)


def grade(
    image: Image, tests: Mapping[str, bytes], patch: bytes, seconds: float, env: Mapping[str, str] | None = None
) -> Trial:
    """Runs the verifier's half of a trial. `tests` holds the files of the task's folder of that name."""
    clock = time.monotonic()
    files = {**_below("/tests", tests), _PATCH: patch}
    done, results = image.run(
        "bash /tests/test.sh", seconds, files, env, network=needs_network(tests, env), results=RESULTS
    )
    return trial_of(image, done, results, clock)


def trial_of(image: Image, done: Finished, results: Mapping[str, bytes], clock: float) -> Trial:
    """Reads what a verifier left. `clock` is the monotonic time at which it was started."""
    seconds = time.monotonic() - clock
    reward, details, outcomes = (
        results.get(f"{RESULTS}/{name}") for name in ("reward.txt", "reward-details.json", "test-outcomes.json")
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
        started_at=datetime.now(UTC) - timedelta(seconds=seconds),
        seconds=round(seconds, 3),
        reward=float(reward) if reward and not error else None,
        error=error,
        details=json.loads(details) if details and not error else None,
        tests=json.loads(outcomes) if outcomes and not error else {},
        log=log,
    )


def needs_network(tests: Mapping[str, bytes], env: Mapping[str, str] | None) -> bool:
    """Only the diff verifier, which runs none of the agent's code, may reach a judge."""
    return "config.json" not in tests and any("API_KEY" in name or "ENDPOINT" in name for name in env or {})


def _below(folder: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}
