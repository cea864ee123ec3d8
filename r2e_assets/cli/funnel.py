"""What `generate` says when it ends."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from r2e_assets.models import Record
from r2e_assets.stages.partition import Partition

_WHY = "r2e query \"SELECT item, title, reason, detail FROM stg_stage_items WHERE status <> 'kept'\""


class Funnel(Record):
    repo: str
    pipeline: str
    examined: int = 0
    dropped: dict[str, int] = Field(default_factory=dict)
    errors: dict[str, int] = Field(default_factory=dict)
    verified: int = 0
    notes: tuple[str, ...] = ()
    not_applicable: str = ""
    failure: str = ""


def of(partition: Partition, failure: str) -> Funnel:
    funnel = Funnel(repo=partition.source.name, pipeline=partition.pipeline.name, failure=failure)
    with partition.working():  # or another process might be halfway through it
        summaries = partition.summaries()
        if not summaries or (failure and "published_dataset" in summaries):  # those are an earlier run's
            return funnel
        plan = partition.plan()
    published = summaries.get("published_dataset")
    return funnel.but(
        examined=summaries["raw_prs"].kept,
        dropped=dict(sum((Counter(each.skipped) for each in summaries.values()), Counter()).most_common()),
        errors=dict(sum((Counter(each.errors) for each in summaries.values()), Counter()).most_common()),
        verified=published.kept if published else 0,
        notes=plan.notes,
        not_applicable=plan.not_applicable,
    )


def show(results: Sequence[Funnel], folder: Path, hub_url: str) -> None:
    for result in results:
        if result.not_applicable:
            print(f"{result.repo} {result.pipeline}\n  does not apply: {result.not_applicable}\n")
        elif result.examined or not result.failure:
            lines = [f"{result.repo} {result.pipeline}", f"{result.examined:7} examined"]
            lines += [f"{-count:7} {reason}" for reason, count in result.dropped.items()]
            lines += [f"{-count:7} error: {message}" for message, count in list(result.errors.items())[:5]]
            print(
                "\n".join([*lines, f"{result.verified:7} verified", *(f"  note: {note}" for note in result.notes)]),
                end="\n\n",
            )
    if verified := sum(result.verified for result in results):
        print(f"{verified} verified tasks are in {folder}{hub_url and f' and at {hub_url}'}\n\nNext:")
        print(f"  harbor run -p {shlex.quote(str(folder))} -a oracle\n  r2e query 'SELECT * FROM funnel'\n  r2e ui")
    elif any(result.examined for result in results):
        print(f"Next, to see why each was dropped:\n  {_WHY}")


def problems(results: Sequence[Funnel]) -> list[str]:
    """Why the exit status is not 0."""
    found = list(dict.fromkeys(result.failure for result in results if result.failure))
    if errors := sum(sum(result.errors.values()) for result in results):
        found.append(f"{errors} items ended in an error; running this again retries only those")
    applicable = [result for result in results if not result.not_applicable]
    if not found and applicable and not any(result.verified for result in applicable):
        if any(result.examined for result in applicable):
            return ["no verified tasks: every item was dropped; a higher limit or other options may find some"]
        hint = "; git shows no merged PRs, so try commit_runtime" * any(
            each.pipeline.startswith("pr_") for each in applicable
        )
        return [f"no verified tasks: there was nothing to examine at this ref and in these dates{hint}"]
    return found
