"""The last stage: the tasks that passed, in the dataset's folder and, when asked, on the Hub."""

from pathlib import Path

from r2e_assets.errors import UserError
from r2e_assets.home import Home
from r2e_assets.models import Outcome, Settings
from r2e_assets.stages.partition import STAGES, Partition, Summary
from r2e_assets.tasks import dataset, gate
from r2e_assets.tasks.read import Task


def dataset_folder(home: Home, settings: Settings) -> Path:
    return Path(settings.out).expanduser().resolve() if settings.out else home.dataset


def published_dataset(partition: Partition) -> Summary:
    """Tasks from earlier runs stay, unless this run examined their item and dropped it."""
    home, context = partition.home, partition.context
    items, outcomes = partition.items("oracle_trial_results"), []
    settings, target = context.plan.settings, dataset_folder(home, context.plan.settings)
    dropped = {context.task_prefix + key for stage in STAGES[:-1] for key in partition.summary(stage).dropped_keys}
    with dataset.editing(target) as published:
        for task_id in dropped & published.entries.keys():
            published.remove(task_id)
        for done, item in enumerate(items, 1):
            assert item.task
            folder = home.task(item.task.id, item.task.content_hash)
            verdict = gate.stored_verdict(home, item.task.content_hash)
            try:
                if not verdict:
                    raise UserError(f"{item.task.id} has not been through the oracle gate")
                published.add(folder, dataset.Entry.of(Task.read(folder), verdict))
                outcomes.append(Outcome(item=item))
            except UserError as error:
                outcomes.append(Outcome(item=item, status="error", reason="refused", detail=str(error)))
            partition.progress("publishing", done, len(items))
    if settings.hub:
        from r2e_assets.stages.hub_push import push

        # The folder may hold other partitions' tasks, which no one asked to publish there.
        ours = (partition.source.name, partition.pipeline.name)
        push(home, target, settings, partition.progress, lambda entry: (entry.repo, entry.pipeline) == ours, dropped)
    return partition.finish("published_dataset", outcomes)
