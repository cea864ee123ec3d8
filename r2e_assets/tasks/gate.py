"""The oracle gate: the gold patch must score 1, and doing nothing must score 0."""

from collections.abc import Callable

from r2e_assets.errors import Fault
from r2e_assets.home import Home
from r2e_assets.models import Trial, Verdict
from r2e_assets.sandbox.base import BuildFailed, Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import LOG_CHARS, run_trial


def judge(
    sandbox: Sandbox, task: Task, record: Callable[[Trial], None], snapshot: Callable[[], bytes] = bytes
) -> Verdict:
    """Run both trials. A trial without a reward is a Fault, not a verdict."""
    verdict = Verdict(content_hash=task.content_hash, sandbox=sandbox.name, oracle=0, nop=0)
    try:
        with sandbox.image(Environment.read(task.folder / "environment", snapshot)) as image:
            oracle, nop = trials = [run_trial(sandbox, image, task, agent) for agent in ("oracle", "nop")]
    except BuildFailed as failure:
        return verdict.but(reason="image_build_failed", log=failure.log[-LOG_CHARS:])
    for trial in trials:
        record(trial)
    if oracle.reward is None or nop.reward is None:
        raise Fault(oracle.error or nop.error)
    verdict = verdict.but(oracle=oracle.reward, nop=nop.reward)
    if oracle.reward != 1:
        return verdict.but(reason="oracle_below_one", log=oracle.note + oracle.log)
    return verdict.but(reason="nop_above_zero", log=nop.log) if nop.reward != 0 else verdict


def stored_verdict(home: Home, content_hash: str) -> Verdict | None:
    path = home.verdict(content_hash)
    return Verdict.model_validate_json(path.read_bytes()) if path.exists() else None
