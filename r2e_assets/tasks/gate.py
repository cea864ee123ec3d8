"""The gate: the named checks that a task must pass before it is published."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest, read_files, write_atomic
from r2e_assets.core.records import Check, TestConfig, Trial, Verdict
from r2e_assets.languages import ids_of
from r2e_assets.sandbox.base import Image, Sandbox
from r2e_assets.sandbox.environment import Environment, Packs
from r2e_assets.tasks import audit, earlier_nop, siblings
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import LOG_CHARS, graded, run_oracle_and_nop
from r2e_assets.tasks.warm import SharedRunners

ORACLE, NOP, STEADY = "oracle", "nop", "steady_tests"
NOP_BELIEVED, VERIFIED_TREE = "nop_is_believed", "verified_tree"
_REASONS = {
    ORACLE: "oracle_below_one",
    NOP: "nop_above_zero",
    NOP_BELIEVED: "fault_passes_a_decoy",
    STEADY: "unstable_tests",
    audit.NO_COPY: "answer_in_image",
    audit.SOURCE_ALONE: "misclassified_files",
    audit.DATA_ALONE: "misclassified_files",
    audit.CHEAT: "pays_a_cheat",
}
# These say how a revision was built, and a new one may be free of them. task_status.sql lists them too.
MENDED_BY_REBUILDING = frozenset(_REASONS.values()) - {_REASONS[ORACLE], _REASONS[NOP], _REASONS[NOP_BELIEVED]}


class _Ran(NamedTuple):
    oracle: Trial | None  # None if solve.sh gives the very tree on which a sibling's oracle has passed
    nop: Trial
    solved: siblings.Solved | None = None


def judge(
    sandbox: Sandbox,
    task: Task,
    record: Callable[[Trial], None],
    flaky: Collection[str] = (),
    packs: Packs = dict,
    reuses_runs: bool = False,
    runners: SharedRunners | None = None,
) -> Verdict:
    """Runs the task as oracle and as no-op, and audits it. `flaky` holds its repository's flaky tests.

    An image that does not build raises BuildFailed, and a trial without a reward raises Fault. Neither is a verdict.
    """
    environment, config = Environment.read(task.folder / "environment", packs), task.test_config
    with sandbox.image(environment) as image:
        if config and config.is_seeded:
            ran = _run_a_sibling(image, environment, task, config, reuses_runs)
        else:
            empty = earlier_nop.recall(sandbox, environment, read_files(task.folder / "tests")) if reuses_runs else None
            ran = _Ran(*run_oracle_and_nop(image, task, empty))
        oracle, nop, solved = ran
        for trial in filter(None, (oracle, nop)):
            record(trial)
        if nop.reward is None or (oracle_reward := oracle.reward if oracle else 1.0) is None:
            raise Fault((oracle and oracle.error) or nop.error)
        checks = reward_checks(oracle_reward, nop.reward)
        if solved:
            checks.append(Check(name=NOP_BELIEVED, passed=not (nop.details or {}).get("void_reason")))
        if not oracle:
            checks.append(Check(name=VERIFIED_TREE, passed=True))
        if config:
            checks.append(steadiness_check(config, flaky))
            if oracle_reward == 1:
                leave_mark(gold_mark(sandbox, environment, task))
        if not all(check.passed for check in checks):
            log = oracle.note + oracle.log if oracle and oracle_reward != 1 else nop.log
            return verdict_of(sandbox.name, checks, log)
        sides, copy = (solved.sides, solved.copy) if solved else audit.searched(image, task)
        is_a_layer = solved and solved.is_the_verified_tree and environment.has_start_layer
        shared = runners if is_a_layer and config and not config.inline else None
        found = list(audit.findings(image, environment, task, sides, copy, oracle or nop, nop, shared))
    log = next((each.log for each in found if not each.check.passed), "")
    return verdict_of(sandbox.name, [*checks, *(each.check for each in found)], log[-LOG_CHARS:])


def _run_a_sibling(image: Image, environment: Environment, task: Task, config: TestConfig, reuses_runs: bool) -> _Ran:
    solved = siblings.solve(image, environment, task, config)
    mark = siblings.oracle_mark(image.sandbox, environment, task, config) if solved.is_the_verified_tree else None
    oracle = None if reuses_runs and mark and mark.exists() else graded(image, task, solved.oracle)
    if mark and oracle and oracle.reward == 1:
        leave_mark(mark)
    return _Ran(oracle, graded(image, task, solved.nop), solved)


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
    deciding = map(ids.function, (*config.fail_to_pass, *config.guards))
    return Check(name=STEADY, passed=set(map(ids.function, flaky)).isdisjoint(deciding))


def verdict_of(sandbox: str, checks: list[Check], log: str = "") -> Verdict:
    """Names the first check that failed. The log is kept only then."""
    reason = next((_REASONS[check.name.partition(":")[0]] for check in checks if not check.passed), "")
    return Verdict(sandbox=sandbox, checks=tuple(checks), reason=reason, log=log if reason else "")
