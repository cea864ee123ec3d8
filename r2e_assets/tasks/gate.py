"""The gate: the named checks that a task must pass before it is published."""

from collections.abc import Callable, Collection
from pathlib import Path

from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest, read_files, write_atomic
from r2e_assets.core.records import Check, TestConfig, Trial, Verdict
from r2e_assets.languages import ids_of
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.sandbox.environment import Environment, Packs
from r2e_assets.tasks import audit, earlier_nop
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import LOG_CHARS, run_oracle_and_nop

ORACLE, NOP, STEADY = "oracle", "nop", "steady_tests"
_REASONS = {
    ORACLE: "oracle_below_one",
    NOP: "nop_above_zero",
    STEADY: "unstable_tests",
    audit.NO_COPY: "answer_in_image",
    audit.SOURCE_ALONE: "misclassified_files",
    audit.DATA_ALONE: "misclassified_files",
    audit.CHEAT: "pays_a_cheat",
}
# These say how a revision was built, and a new one may be free of them. task_status.sql lists them too.
MENDED_BY_REBUILDING = frozenset(_REASONS.values()) - {_REASONS[ORACLE], _REASONS[NOP]}


def judge(
    sandbox: Sandbox,
    task: Task,
    record: Callable[[Trial], None],
    flaky: Collection[str] = (),
    packs: Packs = dict,
    reuses_runs: bool = False,
) -> Verdict:
    """Runs the task as oracle and as no-op, and audits it. `flaky` holds its repository's flaky tests.

    An image that does not build raises BuildFailed, and a trial without a reward raises Fault. Neither is a verdict.
    """
    environment = Environment.read(task.folder / "environment", packs)
    with sandbox.image(environment) as image:
        empty = earlier_nop.recall(sandbox, environment, read_files(task.folder / "tests")) if reuses_runs else None
        oracle, nop = trials = run_oracle_and_nop(image, task, empty)
        for trial in trials:
            record(trial)
        if oracle.reward is None or nop.reward is None:
            raise Fault(oracle.error or nop.error)
        checks = reward_checks(oracle.reward, nop.reward)
        if config := task.test_config:
            checks.append(steadiness_check(config, flaky))
            if oracle.reward == 1:
                leave_mark(gold_mark(sandbox, environment, task))
        if not all(check.passed for check in checks):
            return verdict_of(sandbox.name, checks, log=oracle.note + oracle.log if oracle.reward != 1 else nop.log)
        found = list(audit.findings(image, environment, task, oracle, nop))
    log = next((each.log for each in found if not each.check.passed), "")
    return verdict_of(sandbox.name, [*checks, *(each.check for each in found)], log[-LOG_CHARS:])


def gold_mark(sandbox: Sandbox, environment: Environment, task: Task) -> Path:
    """Returns the file that exists once the task's gold patch has scored 1 in this sandbox, on this machine."""
    key = digest(task.content_hash, sandbox.name, sandbox.base_id(environment.recipe))
    return sandbox.home.cached("environments", f"gold-{key}")


def leave_mark(mark: Path) -> None:
    write_atomic(mark, "", durable=False)


def reward_checks(oracle: float, nop: float) -> list[Check]:
    """The gold patch must score 1, and doing nothing must score 0."""
    return [Check(name=ORACLE, passed=oracle == 1, value=oracle), Check(name=NOP, passed=nop == 0, value=nop)]


def steadiness_check(config: TestConfig, flaky: Collection[str]) -> Check:
    """No test that decides the reward may be a flaky one, or another case of the same function."""
    ids = ids_of(config.runner)
    graded = map(ids.function, (*config.fail_to_pass, *config.pass_to_pass))
    return Check(name=STEADY, passed=set(map(ids.function, flaky)).isdisjoint(graded))


def verdict_of(sandbox: str, checks: list[Check], log: str = "") -> Verdict:
    """Names the first check that failed. The log is kept only then."""
    reason = next((_REASONS[check.name.partition(":")[0]] for check in checks if not check.passed), "")
    return Verdict(sandbox=sandbox, checks=tuple(checks), reason=reason, log=log if reason else "")
