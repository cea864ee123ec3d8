"""The fifth stage: each task's own scripts, run as oracle and as no-op."""

from functools import partial

from r2e_assets.errors import Fault, Skip
from r2e_assets.models import Item
from r2e_assets.stages.each import each
from r2e_assets.stages.partition import Partition, Summary
from r2e_assets.tasks import gate
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.rows import record_trial, record_verdict


def oracle_trial_results(partition: Partition) -> Summary:
    items = partition.items("built_task_dirs")
    # The stored verdicts are this stage's cache, so that re-verification can overturn one.
    outcomes = each(partition, "verifying", items, partial(_verify, partition), still_good=None)
    return partition.finish("oracle_trial_results", outcomes)


def gate_violations(partition: Partition) -> list[str]:
    """Why the partition may not be published, from the stored verdicts and the files as they are now."""
    home, summary = partition.home, partition.summary("oracle_trial_results")
    found = [f"none of {sum(summary.skipped.values())} tasks passed"] if summary.skipped and not summary.kept else []
    for task in (item.task for item in partition.items("oracle_trial_results") if item.task):
        verdict = gate.stored_verdict(home, task.content_hash)
        if not verdict or not verdict.passed:
            found.append(f"{task.id} has no passing verdict")
        elif not is_intact(home.task(task.id, task.content_hash), task.content_hash):
            found.append(f"{task.id} was altered after it was verified")
    return found


def _verify(partition: Partition, item: Item) -> Item:
    assert item.task
    context = partition.context
    verdict = gate.stored_verdict(context.home, item.task.content_hash)
    if not verdict or (verdict.sandbox != context.sandbox.name and not verdict.withdrawn):
        folder = context.home.task(item.task.id, item.task.content_hash)
        if not is_intact(folder, item.task.content_hash):
            raise Fault("the task's folder is missing or altered: materialize built_task_dirs again")
        task = Task.read(folder)
        verdict = gate.judge(
            context.sandbox,
            task,
            partial(record_trial, context.rows, task, origin="gate", run_id=partition.run_id),
            lambda: context.mirror.pack(context.mirror.tree_id(item.base)),
        )
        record_verdict(context.rows, task, verdict, "gate")
    if not verdict.passed:
        raise Skip(verdict.reason, f"oracle {verdict.oracle}, no-op {verdict.nop}", verdict.log)
    return item
