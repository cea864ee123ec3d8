"""The last stage: the tasks that passed, in the dataset's folder."""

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
    with dataset.editing(dataset_folder(home, context.plan.settings)) as published:
        for key in (key for stage in STAGES[:-1] for key in partition.summary(stage).dropped_keys):
            if (task_id := f"{context.task_prefix}{key}") in published.entries:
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
    return partition.finish("published_dataset", outcomes)
