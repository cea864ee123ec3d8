"""The fourth stage: each candidate as a Harbor task folder."""

from functools import partial
from importlib.metadata import version
from typing import Any

from r2e_assets.files import remove_tree, write_files
from r2e_assets.home import FORMAT
from r2e_assets.models import Item, Outcome, TaskRef
from r2e_assets.stages.each import each
from r2e_assets.stages.partition import Partition, Summary
from r2e_assets.tasks.identity import content_hash, is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.write import Draft, task_files, verifier_version
from r2e_assets.warehouse.rows import record_revision
from verifier.diff_reward import score

_VERSION = version("r2e")
_REWARD_KINDS = {
    "diff": ["diff_similarity"],
    "graded": ["test_execution", "diff_similarity"],
    "binary": ["test_execution"],
}


def built_task_dirs(partition: Partition) -> Summary:
    plan = partition.context.plan

    def on_disk(outcome: Outcome) -> bool:
        task = outcome.item.task
        return not task or is_intact(partition.home.task(task.id, task.content_hash), task.content_hash)

    inputs = (plan.settings.network, plan.public, plan.license, _VERSION)
    items = partition.items("stripped_instructions")
    return partition.finish(
        "built_task_dirs", each(partition, "building tasks", items, partial(_build, partition), inputs, on_disk)
    )


def _build(partition: Partition, item: Item) -> Item:
    assert item.instruction
    context, pipeline = partition.context, partition.pipeline
    plan, task_id = context.plan, context.task_id(item)
    draft = pipeline.build(context, item)
    metadata = _metadata(partition, item, draft)
    name = f"{plan.source.name.partition('/')[0]}/{task_id}"
    files = task_files(draft, pipeline.reward, name, item.instruction.text, plan.settings.network, metadata)
    task = TaskRef(id=task_id, content_hash=content_hash(files))
    folder = context.home.task(task.id, task.content_hash)
    if not is_intact(folder, task.content_hash):
        with context.home.scratch() as scratch:
            write_files(scratch / "task", files)
            remove_tree(folder)
            folder.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "task").rename(folder)
    record_revision(context.rows, Task.read(folder), files, options=context.options, run_id=partition.run_id)
    return item.but(task=task, evidence=None)


def _metadata(partition: Partition, item: Item, draft: Draft) -> dict[str, Any]:
    assert item.instruction
    plan, pipeline = partition.context.plan, partition.pipeline
    # For test rewards this is what the gate's no-op trial must then confirm.
    baseline = score(draft.solution, b"")["final_reward"] if pipeline.reward == "diff" else 0.0
    return {
        "difficulty": draft.calibration["difficulty"],
        "category": "software-engineering",
        "keywords": ["r2e", pipeline.name],
        "repo2env": {
            "content_hash": "",
            "format": FORMAT,
            "spec_version": "0.2.0",
            "pipeline": pipeline.name,
            "pipeline_version": _VERSION,
            "repo": plan.source.name,
            "ref": item.base,
            **({"reference": item.url} if item.url else {}),
            "source_access": "public" if plan.public else "private",
            "license": plan.license,
            "built_at": item.date.isoformat(),  # the source's date: the clock would make equal tasks differ
            "reward_kinds": _REWARD_KINDS[pipeline.reward],
            "head": item.head,
            "network": plan.settings.network,
            "instruction_source": item.instruction.source,
            "environment_version": draft.environment.dependencies_key[:12],
            "verifier_version": verifier_version(draft.tests),
            "reward_calibration": {"baseline_reward": baseline, **draft.calibration},
            pipeline.name: {**item.facts, **draft.facts},
        },
    }
