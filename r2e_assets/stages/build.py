"""The fourth stage: each candidate as a Harbor task folder."""

import itertools
from contextlib import suppress
from functools import partial
from typing import Any

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest
from r2e_assets.core.records import Override
from r2e_assets.core.stage_records import BuiltTask, Described, Dropped, Label, Proof, TestedProof
from r2e_assets.datasets.manifest import Manifest
from r2e_assets.languages import LANGUAGES
from r2e_assets.sandbox.environment import Start
from r2e_assets.stages.metadata import VERSION, metadata
from r2e_assets.stages.mine import record_type
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Outcome, Summary
from r2e_assets.stages.steps import Step, shared_inputs
from r2e_assets.tasks import store
from r2e_assets.tasks.identity import content_hash, is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.write import Draft, task_files
from r2e_assets.warehouse.rows import record_revision


def built_task_dirs(partition: Partition) -> Summary:
    stage, source = "built_task_dirs", partition.results.summary("stripped_instructions")
    plan, listed = partition.context.plan, listed_revisions(partition)
    building = shared_inputs(partition, plan.settings.network, plan.public, plan.license, VERSION)
    inputs = digest(building, source.version)

    def is_stored(task: BuiltTask) -> bool:
        """Reads the files only of a task that is still to be published. Whatever copies them checks them again."""
        folder = partition.home.task(task.id, task.content_hash)
        return folder.exists() if task.content_hash in listed else is_intact(folder, task.content_hash)

    if summary := partition.take_over(stage, inputs, lambda: all(map(is_stored, partition.built(stage)))):
        return summary

    def outcome(described: Described[Any, Any], task: BuiltTask | Dropped) -> Outcome:
        folder = partition.home.task(task.id, task.content_hash) if isinstance(task, BuiltTask) else ""
        return Outcome(described.item, task, sample=str(folder))

    parts = partition.results.in_parts("stripped_instructions", record_type(Described, partition))
    step = Step(partition, "building tasks", BuiltTask, building)
    built = step.streamed(parts, source.kept, partial(_build, partition), is_stored)
    return partition.finish(stage, itertools.starmap(outcome, built), inputs)


def listed_revisions(partition: Partition) -> set[str]:
    """Returns the content hashes of the tasks that the partition's dataset lists now."""
    with suppress(UserError):  # the last stage deals with a manifest that cannot be read
        return {entry.content_hash for entry in (Manifest.read(partition.dataset) or Manifest()).tasks}
    return set()


def _build(partition: Partition, described: Described[Any, Any]) -> BuiltTask:
    context, reward = partition.context, partition.pipeline.reward
    item, proof, plan = described.item, described.proof, context.plan
    draft = Draft(
        environment=context.environment(proof.recipe, item.base, _start(proof, plan.override)),
        solution=proof.change.gold,
        tests=proof.tests if isinstance(proof, TestedProof) else None,
        hidden=proof.change.hidden,
    )
    task_id = context.task_id(item)
    name = f"{plan.source.name.partition('/')[0]}/{task_id}"
    table = metadata(plan, reward, described, draft)
    files = task_files(draft, reward, name, described.instruction.text, plan.settings.network, table)
    task = BuiltTask(**item.model_dump(include=set(Label.model_fields)), id=task_id, content_hash=content_hash(files))
    folder = store.save(context.home, task.id, task.content_hash, files)
    record_revision(context.rows, Task.read(folder), files, options=context.options, run_id=partition.run_id)
    return task


def _start(proof: Proof, override: Override) -> Start | None:
    """An override's commands may have built anything from the files that the start patch changes."""
    if not proof.change.start:
        return Start() if proof.change.has_siblings else None
    if not isinstance(proof, TestedProof):
        return Start(proof.change.start, None)
    clean_up = None if override.install else LANGUAGES[proof.language].start_clean_up(proof.recipe)
    return Start(proof.change.start, clean_up, is_secret=proof.tests.is_seeded)
