"""What `generate` says when it ends."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from r2e_assets.cli import hints
from r2e_assets.core.records import Record
from r2e_assets.datasets.projection import Move
from r2e_assets.stages.results import Summary

_WHY = "r2e query \"SELECT item, title, reason, detail FROM stg_stage_items WHERE status <> 'kept'\""
_UNDO = "R2E_HOME keeps each removed task. To bring them back, run again with the earlier options."
_SHOWN_ERRORS = 5


class Funnel(Record):
    repo: str
    pipeline: str
    examined: int = 0
    dropped: dict[str, int] = Field(default_factory=dict)
    errors: dict[str, int] = Field(default_factory=dict)
    verified: int = 0  # of the items that this run examined
    published: int = 0  # all of the partition's tasks that the folder lists now
    moves: tuple[Move, ...] = ()
    notes: tuple[str, ...] = ()
    not_applicable: str = ""
    failure: str = ""


def of(repo: str, pipeline: str, summaries: Mapping[str, Summary], failure: str) -> Funnel:
    """Adds up the summaries of the stages that this run has been through."""
    funnel, stages = Funnel(repo=repo, pipeline=pipeline, failure=failure), summaries.values()
    if not summaries:
        return funnel
    if last := summaries.get("published_dataset"):
        funnel = funnel.replace(verified=last.kept - last.from_earlier_runs, published=last.kept)
    return funnel.replace(
        examined=summaries["raw_prs"].kept,
        dropped=dict(sum((Counter(each.skipped) for each in stages), Counter()).most_common()),
        errors=dict(sum((Counter(each.errors) for each in stages), Counter()).most_common()),
        moves=tuple(move for each in stages for move in each.moves),
        notes=tuple(note for each in stages for note in each.notes),
        not_applicable=summaries["raw_prs"].not_applicable,
    )


def show(results: Sequence[Funnel], folder: Path, published: int, hub_url: str) -> None:
    """Prints each partition's funnel. `published` is the count of all tasks that the folder lists."""
    for result in results:
        if result.not_applicable or result.examined or not result.failure:
            print("\n".join(_lines(result)), end="\n\n")
    if any(move.how == "removed" for result in results for move in result.moves):
        print(_UNDO, end="\n\n")
    if published:
        print(f"{published} verified tasks are in {folder}")
    if (
        hub_url
        and not any(result.failure for result in results)
        and (pushed := sum(each.published for each in results))
    ):
        print(f"The {pushed} of this run's repositories and pipelines are at {hub_url} too")
    if any(result.verified for result in results):
        commands = [*hints.run_tasks(folder), hints.r2e("query", "SELECT * FROM funnel"), hints.r2e("ui")]
        print("\nNext:", *commands, sep="\n  ")
    elif any(result.examined for result in results):
        print(f"Next, to see why each was dropped:\n  {_WHY}")


def _lines(result: Funnel) -> list[str]:
    lines = [f"{result.repo} {result.pipeline}"]
    if result.not_applicable:
        lines.append(f"  does not apply: {result.not_applicable}")
    else:
        lines.append(f"{result.examined:7} examined")
        lines += [f"{-count:7} {reason}" for reason, count in result.dropped.items()]
        lines += [f"{-count:7} error: {message}" for message, count in list(result.errors.items())[:_SHOWN_ERRORS]]
        lines.append(f"{result.verified:7} verified")
    if result.published > result.verified:
        lines += [f"{result.published - result.verified:+7} from earlier runs", f"{result.published:7} published"]
    return [*lines, *(f"  {move}" for move in result.moves), *(f"  note: {note}" for note in result.notes)]


def problems(results: Sequence[Funnel]) -> list[str]:
    """Returns the reasons for which the exit status is not 0."""
    found = list(dict.fromkeys(result.failure for result in results if result.failure))
    if errors := sum(sum(result.errors.values()) for result in results):
        found.append(f"{errors} items ended in an error; running this again retries only those")
    applicable = [result for result in results if not result.not_applicable]
    if found or not applicable or any(result.verified for result in applicable):
        return found
    if any(result.examined for result in applicable):
        return ["no verified tasks: every item was dropped; a higher limit or other options may find some"]
    problem = "no verified tasks: there was nothing to examine at this ref and in these dates"
    if any(result.pipeline.startswith("pr_") for result in applicable):
        problem += "; git shows no merged PRs, so try commit_runtime"
    return [problem]
