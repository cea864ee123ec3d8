"""The last stage: the tasks that passed, in the dataset's folder and, when asked, on the Hub."""

from r2e_assets.core.errors import UserError
from r2e_assets.core.stage_records import STAGES, BuiltTask, Dropped
from r2e_assets.datasets import projection
from r2e_assets.datasets.manifest import Entry
from r2e_assets.datasets.projection import Projection
from r2e_assets.datasets.unsteady import withdraw_unsteady
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Outcome, Summary
from r2e_assets.warehouse.ledger import flaky_tests

_EARLIER = {"reason": "from_an_earlier_run"}


def published_dataset(partition: Partition) -> Summary:
    """Tasks from earlier runs stay, unless this run examined their item and found against it.

    The stage keeps all of the partition's tasks that the folder lists, so that every count of them agrees.
    """
    home, context, repo = partition.home, partition.context, partition.source.name
    tasks = partition.built("oracle_trial_results")
    skips = (partition.results.summary(stage).dropped for stage in STAGES[:-1])
    dropped = {context.task_prefix + key: reason for each in skips for key, reason in each.items()}
    withdraw_unsteady(home, repo, flaky_tests(home, repo))
    with projection.editing(home, partition.dataset, repo) as edited:
        edited.drop(dropped)
        outcomes = []
        for done, task in enumerate(tasks, 1):
            outcomes.append(Outcome(task, _publish(edited, task) or task))
            if done % 100 == 0 or done == len(tasks):
                partition.listener.progress("publishing", done, len(tasks))
    examined = {task.id for task in tasks}
    others = [entry for entry in edited.dataset.entries.values() if entry.id not in examined]
    earlier = [_as_built(partition, edited, entry) for entry in others if _is_own(partition, entry)]
    moves = [*edited.moves, *projection.refresh_datasets(home, repo, edited.ledger)]
    summary = partition.finish(
        "published_dataset",
        outcomes + [Outcome(task, task, _EARLIER) for task in earlier],
        moves=tuple(moves),
        from_earlier_runs=len(earlier),
        notes=tuple(_orphan_notes(partition, earlier)),
    )
    if context.plan.settings.hub:
        _push(partition, dropped)
    return summary


def _publish(edited: Projection, task: BuiltTask) -> Dropped | None:
    try:
        edited.publish(task.id, task.content_hash)
    except UserError as error:
        return Dropped(status="error", reason="refused", detail=str(error))
    return None


def _is_own(partition: Partition, entry: Entry) -> bool:
    return (entry.repo, entry.pipeline) == (partition.source.name, partition.pipeline.name)


def _as_built(partition: Partition, edited: Projection, entry: Entry) -> BuiltTask:
    """Describes a listed task. Of one from another home the ledger may know nothing."""
    key = entry.id.removeprefix(partition.context.task_prefix)
    task = BuiltTask(key=key, title="", base="", head="", id=entry.id, content_hash=entry.content_hash)
    if known := edited.ledger.revisions.get(entry.content_hash):
        return task.replace(title=known.title, url=known.url or "", base=known.base_commit, head=known.head_commit)
    return task


def _orphan_notes(partition: Partition, earlier: list[BuiltTask]) -> list[str]:
    """Names the tasks whose commits a force-push has taken away. That is no evidence against them, so they stay."""
    context = partition.context
    if not earlier or not context.mirror.path.exists():
        return []
    reachable = context.mirror.reachable_commits(context.plan.head)
    return [
        f"{task.id} comes from commit {task.head[:12]}, which the repository no longer has;"
        f" to take it out, run: r2e review {task.id} --reject force-pushed"
        for task in earlier
        if task.head and task.head not in reachable
    ]


def _push(partition: Partition, dropped: dict[str, str]) -> None:
    from r2e_assets.datasets.hub_push import push  # huggingface_hub is slow to import

    settings, progress = partition.context.plan.settings, partition.listener.progress
    # The folder may hold other partitions' tasks, which no one asked to publish there.
    push(partition.home, partition.dataset, settings, progress, lambda entry: _is_own(partition, entry), dropped)
