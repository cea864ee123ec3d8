"""The six assets, and the oracle gate."""

import warnings
from collections.abc import Callable
from typing import Any

import dagster as dg

from r2e_assets.core.records import Settings
from r2e_assets.core.stage_records import STAGES
from r2e_assets.defs.partitions import PARTITIONS
from r2e_assets.defs.resources import PartitionResource
from r2e_assets.stages import build, mine, publish, verify
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Summary
from r2e_assets.stages.steps import code_version

Result = dg.MaterializeResult[None]
_EXAMPLES = 10


class RunSettings(dg.Config, Settings):
    """These are set on the first asset. The others follow what it stored."""


def _stage(function: Callable[..., Result]) -> dg.AssetsDefinition:
    position = STAGES.index(function.__name__)
    return dg.asset(
        deps=STAGES[position - 1 : position] if position else (),
        partitions_def=PARTITIONS,
        group_name="tasks",
        code_version=code_version(),
        kinds={"python"},
    )(function)


@_stage
def raw_prs(context: dg.AssetExecutionContext, config: RunSettings, partition: PartitionResource) -> Result:
    """What the source offers: merged PRs, or the pipeline's commits, advisories, functions or snippets."""
    opened = partition.open(context)
    summary = mine.raw_prs(opened, Settings(**config.model_dump()))
    return _result(summary, head=opened.context.plan.head, options=opened.context.options.model_dump(mode="json"))


@_stage
def filtered_candidates(context: dg.AssetExecutionContext, partition: PartitionResource) -> Result:
    """Items that pass the filters and, for test-graded pipelines, have stable fail-to-pass tests."""
    return _result(mine.filtered_candidates(partition.open(context)))


@_stage
def stripped_instructions(context: dg.AssetExecutionContext, partition: PartitionResource) -> Result:
    """Each candidate's problem statement, with what was stripped from it and where the text came from."""
    summary = mine.stripped_instructions(partition.open(context))
    return _result(summary, sample_instruction=_as_text(summary.sample))


@_stage
def built_task_dirs(context: dg.AssetExecutionContext, partition: PartitionResource) -> Result:
    """Harbor task folders, byte-identical for identical input. The content hash covers every file."""
    summary = build.built_task_dirs(partition.open(context))
    return _result(summary, sample_task=summary.sample)


@_stage
def oracle_trial_results(context: dg.AssetExecutionContext, partition: PartitionResource) -> Result:
    """Each task's own solve.sh and test.sh, run as oracle and as no-op. It is kept if they score 1 and 0."""
    opened = partition.open(context)
    summary = verify.oracle_trial_results(opened)
    return _result(summary, sandbox=opened.context.sandbox.name, newest_tasks=_rewards(opened))


@_stage
def published_dataset(context: dg.AssetExecutionContext, partition: PartitionResource) -> Result:
    """The partition's tasks that the dataset lists now, those of earlier runs included. All passed the gate."""
    opened = partition.open(context)
    summary = publish.published_dataset(opened)
    return _result(summary, folder=str(opened.dataset), from_earlier_runs=summary.from_earlier_runs)


with warnings.catch_warnings():
    warnings.simplefilter("ignore", dg.PreviewWarning)  # without partitions_def a check forgets its partition

    @dg.asset_check(asset=oracle_trial_results, blocking=True, partitions_def=PARTITIONS)
    def oracle_gate(context: dg.AssetCheckExecutionContext, partition: PartitionResource) -> dg.AssetCheckResult:
        """Each task to be published scored 1 as oracle and 0 as no-op, and has not changed since."""
        violations = verify.gate_violations(partition.open(context))
        return dg.AssetCheckResult(passed=not violations, metadata={"violations": "; ".join(violations[:_EXAMPLES])})


TASK_ASSETS = [
    raw_prs,
    filtered_candidates,
    stripped_instructions,
    built_task_dirs,
    oracle_trial_results,
    published_dataset,
]


def _result(summary: Summary, **more: Any) -> Result:
    counts = {"kept": summary.kept, "skipped": sum(summary.skipped.values()), "errors": sum(summary.errors.values())}
    details = {
        "skip_reasons": summary.skipped,
        "error_messages": dict(list(summary.errors.items())[:_EXAMPLES]),
        "notes": "; ".join(filter(None, [*summary.notes, summary.not_applicable])),
        "moved_tasks": list(map(str, summary.moves)),
        **more,
    }
    metadata = counts | {name: value for name, value in details.items() if value}
    return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(summary.version))


def _rewards(partition: Partition) -> dg.MetadataValue[Any]:
    rows = []
    for task in partition.built("oracle_trial_results")[:_EXAMPLES]:
        standing = partition.ledger().revisions[task.content_hash]
        rewards = {"oracle": standing.oracle_reward, "no-op": standing.nop_reward}
        rows.append(dg.TableRecord({"task": task.id, **rewards, "title": task.title, "source": task.url or task.head}))
    return dg.MetadataValue.table(rows) if rows else dg.MetadataValue.null()


def _as_text(text: str) -> dg.MetadataValue[Any]:
    """Shows text as a code block, since a repository's Markdown could load images from anywhere."""
    return dg.MetadataValue.md("".join(f"    {line}\n" for line in text.splitlines()))
