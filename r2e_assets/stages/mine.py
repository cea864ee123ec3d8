"""The first three stages: from a repository to candidates with their problem statements."""

import tomllib
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from r2e_assets.clients import mirror
from r2e_assets.clients.git import Tree
from r2e_assets.errors import NotApplicable, Skip, UserError
from r2e_assets.models import Item, Outcome, Override, Plan, Settings, problems
from r2e_assets.pipelines import PIPELINES, check_options, check_settings
from r2e_assets.pipelines.evidence import without_flaky_tests
from r2e_assets.stages.each import each
from r2e_assets.stages.partition import Partition, Summary

MAX_TREE_BYTES = 1 << 30


def raw_prs(partition: Partition, settings: Settings) -> Summary:
    check_options(PIPELINES.values(), settings.options)
    check_settings(partition.pipeline, settings)
    home, source = partition.home, partition.source
    override = read_override(Path(settings.override or home.overrides / f"{source.slug}.toml"), bool(settings.override))
    partition.progress("fetching", 0, 1)
    tree = Tree(mirror.mirror_of(home, source), mirror.sync(home, source, settings.ref))
    if sum(tree.sizes.values()) > MAX_TREE_BYTES:
        raise UserError(
            f"{source.name} has over {MAX_TREE_BYTES >> 30} GB of files at {settings.ref}, which is the limit"
        )
    plan = Plan(
        source=source,
        partition_repo=partition.repo,
        pipeline=partition.pipeline.name,
        settings=settings,
        override=override,
        head=tree.commit,
        public=mirror.is_public(source),
        license=mirror.license_of(tree),
    )
    context = partition.context = partition.context_for(plan)
    try:
        items, not_applicable = partition.pipeline.source(context), ""
    except NotApplicable as reason:
        items, not_applicable = [], str(reason)
    partition.begin(plan.but(notes=tuple(context.notes), not_applicable=not_applicable))
    return partition.finish("raw_prs", [Outcome(item=item) for item in items])


def filtered_candidates(partition: Partition) -> Summary:
    context, pipeline = partition.context, partition.pipeline
    screened = each(partition, "filtering", partition.items("raw_prs"), partial(pipeline.screen, context))
    dropped = [outcome for outcome in screened if outcome.status != "kept"]
    first: dict[str, Item] = {}  # of equal changes the oldest stays, so new commits do not displace a task
    for item in (outcome.item for outcome in reversed(screened) if outcome.status == "kept"):
        if (original := first.setdefault(item.fingerprint or item.key, item)) is not item:
            dropped.append(Outcome(item=item, status="skipped", reason="duplicate", detail=f"of {original.key}"))
    items = list(reversed(first.values()))
    if pipeline.prove:
        outcomes = each(partition, "running tests", items, partial(pipeline.prove, context), context.sandbox.name)
    else:
        outcomes = [Outcome(item=item) for item in items]
    return partition.finish("filtered_candidates", outcomes + dropped)


def stripped_instructions(partition: Partition) -> Summary:
    def instruct(item: Item) -> Item:
        if item.evidence and not item.evidence.tests.fail_to_pass:
            raise Skip("unstable_tests", "its fail-to-pass tests are unstable in another task")
        return item.but(instruction=partition.pipeline.instruct(partition.context, item))

    items = without_flaky_tests(partition.items("filtered_candidates"))
    outcomes = each(partition, "writing instructions", items, instruct)
    return partition.finish("stripped_instructions", outcomes)


def read_override(path: Path, required: bool) -> Override:
    if not required and not path.exists():
        return Override()
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        return Override.model_validate({name.lower().replace("-", "_"): value for name, value in fields.items()})
    except ValidationError as error:
        raise UserError(f"bad override {path}: {problems(error)}") from None
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the override {path} as UTF-8 TOML: {error}") from None
