"""The fifth stage: each task's own scripts, run as oracle and as no-op."""

from functools import partial

from r2e_assets.core.errors import Damaged, Fault, Inconclusive
from r2e_assets.core.records import Verdict
from r2e_assets.core.stage_records import BuiltTask, Dropped
from r2e_assets.datasets.projection import refresh_datasets
from r2e_assets.git.packs import packs_of
from r2e_assets.sandbox.failures import BuildFailed
from r2e_assets.stages.build import listed_revisions
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Outcome, Summary
from r2e_assets.stages.steps import Step
from r2e_assets.tasks import gate, store
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import LOG_CHARS
from r2e_assets.tasks.warm import SharedRunners
from r2e_assets.warehouse.ledger import Ledger, Standing, flaky_tests, record_verdict
from r2e_assets.warehouse.rows import record_revision, record_trial

_STAGE = "oracle_trial_results"
_DECIDED_BEFORE = ("rejected", "withdrawn")  # skips that say nothing of how this run went


def oracle_trial_results(partition: Partition) -> Summary:
    """The ledger is this stage's cache, so that a later verdict or a review can overturn an earlier one."""
    home, repo = partition.home, partition.source.name
    judged, ledger = verdicts(partition), partition.ledger()
    outcomes = []
    for task in partition.built("built_task_dirs"):
        verdict = judged.get(task.id)
        dropped = verdict if isinstance(verdict, Dropped) else _why_not(ledger, task, was_judged_now=bool(verdict))
        outcomes.append(Outcome(task, dropped or task))
    # Now, since the gate may keep the last stage from running.
    moves = refresh_datasets(home, repo, ledger)
    return partition.finish(_STAGE, outcomes, moves=tuple(moves))


def verdicts(partition: Partition) -> dict[str, Verdict | Dropped]:
    """Judges the tasks that are due. Runs that share the work pass their verdicts on through a cache of this run's."""
    context, ledger = partition.context, partition.ledger()
    due = [task for task in partition.built("built_task_dirs") if _is_due(ledger, task, context.sandbox.name)]
    shared = Verdict if context.plan.settings.workers > 1 else None
    step = Step[Verdict](partition, "verifying", shared, partition.results.upcoming()[1])
    with SharedRunners(context.sandbox) as runners:
        judge = partial(_judge, partition, ledger, flaky_tests(partition.home, partition.source.name), runners)
        return dict(zip((task.id for task in due), step.each(due, judge), strict=True))


def gate_violations(partition: Partition) -> list[str]:
    """Returns why the partition may not be published, from the ledger and the files as they are now."""
    summary, found = partition.results.summary(_STAGE), []
    failed = sum(count for reason, count in summary.skipped.items() if reason not in _DECIDED_BEFORE)
    if failed and not summary.kept:
        found.append(f"none of {failed} tasks passed")
    known, listed = partition.ledger().revisions, listed_revisions(partition)
    for task in partition.built(_STAGE):
        if task.content_hash not in known or not known[task.content_hash].may_be_published:
            found.append(f"{task.id} has no passing verdict")
        elif task.content_hash not in listed and not is_intact(
            partition.home.task(task.id, task.content_hash), task.content_hash
        ):
            found.append(f"{task.id} was altered after it was verified")
    return found


def _is_due(ledger: Ledger, task: BuiltTask, sandbox: str) -> bool:
    """Tells whether the gate must judge it. Only re-verification or a review brings back a task that is out."""
    standing = ledger.revisions.get(task.content_hash)
    if task.id in ledger.barred or (standing and standing.status == "withdrawn"):
        return False
    return not standing or standing.sandbox != sandbox


def _judge(partition: Partition, ledger: Ledger, flaky: list[str], runners: SharedRunners, built: BuiltTask) -> Verdict:
    context = partition.context
    try:
        task = Task.read(store.checked(context.home, built.id, built.content_hash))
    except Damaged as error:
        raise Fault(str(error)) from None
    if built.content_hash not in ledger.revisions:  # its row was in a damaged file that the user has removed
        record_revision(context.rows, task, options=context.options, run_id=partition.run_id)
    record = partial(record_trial, context.rows, task, origin="gate", run_id=partition.run_id)
    try:
        verdict = gate.judge(
            context.sandbox,
            task,
            record,
            flaky,
            lambda: packs_of(context.tree(built.base)),
            reuses_runs=True,
            runners=runners,
        )
    except BuildFailed as failure:
        raise Inconclusive("image_build_failed", log=failure.log[-LOG_CHARS:]) from None
    record_verdict(context.rows, task, verdict, "gate")
    return verdict


def _why_not(ledger: Ledger, task: BuiltTask, was_judged_now: bool) -> Dropped | None:
    """Returns None for a task that may be published. One that the ledger has put out is withdrawn, not removed."""
    standing = ledger.revisions.get(task.content_hash)
    if not standing:
        return Dropped(reason="withdrawn", detail=ledger.barred[task.id], is_conclusive=False)
    if standing.may_be_published:
        return None
    reason = standing.status_reason or standing.status
    if standing.is_rejected or (standing.status == "withdrawn" and not was_judged_now):
        return Dropped(reason=standing.status, detail=reason, log=standing.log or "", is_conclusive=False)
    is_first_verdict = standing.status == "rejected"
    return Dropped(reason=reason, detail=_rewards(standing), log=standing.log or "", is_conclusive=is_first_verdict)


def _rewards(standing: Standing) -> str:
    failed = (
        check for check in standing.checks or () if not check["passed"] and check["name"] not in (gate.ORACLE, gate.NOP)
    )
    rewards = [f"oracle {standing.oracle_reward}", f"no-op {standing.nop_reward}"]
    return ", ".join([*rewards, *(f"{check['name']} failed" for check in failed)])
