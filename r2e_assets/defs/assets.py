"""The six assets, and the oracle gate."""

import warnings
from collections.abc import Callable
from typing import Any

import dagster as dg

from r2e_assets.defs.partitions import PARTITIONS
from r2e_assets.models import Settings
from r2e_assets.stages import build, mine, publish, verify
from r2e_assets.stages.each import code_version
from r2e_assets.stages.partition import STAGES, Partition, Summary
from r2e_assets.tasks.gate import stored_verdict

Result = dg.MaterializeResult[None]
Opened = dg.ResourceParam[Partition]
_EXAMPLES = 10


class RunSettings(dg.Config, Settings):
    """Set on the first asset; the others follow what it stored."""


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
def raw_prs(config: RunSettings, partition: Opened) -> Result:
    """What the source offers: merged PRs, or the pipeline's commits, advisories, functions or snippets."""
    summary = mine.raw_prs(partition, Settings(**config.model_dump()))
    plan = partition.plan()
    notes = [*plan.notes, *filter(None, [plan.not_applicable])]
    return _result(
        summary, head=plan.head, options=partition.context.options.model_dump(mode="json"), notes="; ".join(notes)
    )


@_stage
def filtered_candidates(partition: Opened) -> Result:
    """Items that pass the filters and, for test-graded pipelines, have stable fail-to-pass tests."""
    return _result(mine.filtered_candidates(partition))


@_stage
def stripped_instructions(partition: Opened) -> Result:
    """Each candidate's problem statement, with what was stripped from it and where the text came from."""
    summary = mine.stripped_instructions(partition)
    said = summary.sample and summary.sample.instruction
    return _result(summary, sample_instruction=_as_text(said.text if said else ""))


@_stage
def built_task_dirs(partition: Opened) -> Result:
    """Harbor task folders, byte-identical for identical input. The content hash covers every file."""
    summary = build.built_task_dirs(partition)
    task = summary.sample and summary.sample.task
    return _result(summary, sample_task=str(partition.home.task(task.id, task.content_hash)) if task else "")


@_stage
def oracle_trial_results(partition: Opened) -> Result:
    """Each task's own solve.sh and test.sh, run as oracle and as no-op. It is kept if they score 1 and 0."""
    summary = verify.oracle_trial_results(partition)
    return _result(summary, sandbox=partition.context.sandbox.name, newest_tasks=_rewards(partition))


@_stage
def published_dataset(partition: Opened) -> Result:
    """Only the tasks that passed the oracle gate: in a local folder and, when asked, on the Hub."""
    summary = publish.published_dataset(partition)
    return _result(summary, folder=str(publish.dataset_folder(partition.home, partition.plan().settings)))


with warnings.catch_warnings():
    warnings.simplefilter("ignore", dg.PreviewWarning)  # without partitions_def a check forgets its partition

    @dg.asset_check(asset=oracle_trial_results, blocking=True, partitions_def=PARTITIONS)
    def oracle_gate(partition: Opened) -> dg.AssetCheckResult:
        """Each task to be published scored 1 as oracle and 0 as no-op, and has not changed since."""
        violations = verify.gate_violations(partition)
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
    metadata = {
        "kept": summary.kept,
        "skipped": sum(summary.skipped.values()),
        "errors": sum(summary.errors.values()),
        **({"skip_reasons": summary.skipped} if summary.skipped else {}),
        **({"error_messages": dict(list(summary.errors.items())[:_EXAMPLES])} if summary.errors else {}),
        **{name: value for name, value in more.items() if value},
    }
    return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(summary.version))


def _rewards(partition: Partition) -> dg.MetadataValue[Any]:
    rows = []
    for item in partition.items("oracle_trial_results")[:_EXAMPLES]:
        if item.task and (verdict := stored_verdict(partition.home, item.task.content_hash)):
            rewards: dict[str, str | float] = {"task": item.task.id, "oracle": verdict.oracle, "no-op": verdict.nop}
            rows.append(dg.TableRecord({**rewards, "title": item.title, "source": item.url or item.head}))
    return dg.MetadataValue.table(rows) if rows else dg.MetadataValue.null()


def _as_text(text: str) -> dg.MetadataValue[Any]:
    """As a code block: a repository's Markdown could load images from anywhere."""
    return dg.MetadataValue.md("".join(f"    {line}\n" for line in text.splitlines()))
