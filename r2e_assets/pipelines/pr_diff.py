"""pr_diff: a merged PR, graded by how close the agent's diff comes to it."""

from pydantic import Field

from r2e_assets.curation.paths import classify, is_changelog
from r2e_assets.errors import Skip
from r2e_assets.models import Instruction, Item, Recipe
from r2e_assets.pipelines import changes, history
from r2e_assets.pipelines.base import Context, DatedOptions, Pipeline
from r2e_assets.pipelines.rewrite import rewriting
from r2e_assets.tasks.write import Draft
from verifier.patch import Patch


class PrDiffOptions(DatedOptions):
    max_files_per_pr: int = Field(default=5, ge=1, description="A PR that changes more files is skipped.")
    min_loc_changed: int = Field(default=3, ge=0, description="A PR with fewer added and removed lines is skipped.")


def screen(context: Context[PrDiffOptions], item: Item) -> Item:
    changes.check_shape(item)
    if (kind := classify(item.paths)) != "keep":
        raise Skip(f"{kind}_diff")
    if len(item.files) > 2 * context.options.max_files_per_pr:  # a rename is listed twice, and counts once
        raise Skip("too_many_files")
    patch = changes.checked_diff(context, item)
    if len(patch.files) > context.options.max_files_per_pr:
        raise Skip("too_many_files")
    if len(patch.changed) < context.options.min_loc_changed:
        raise Skip("diff_too_small")
    return item.but(fingerprint=changes.fingerprint(patch))


def instruct(context: Context[PrDiffOptions], item: Item) -> Instruction:
    patch = Patch(context.mirror.diff(item.base, item.head))
    try:
        return changes.describe(context, item, patch, item.paths)
    except Skip:
        # The changelog's lines are graded like the rest, so it is drawn on only when nothing else tells the task.
        return changes.describe(context, item, patch, [path for path in item.paths if not is_changelog(path)])


def build(context: Context[PrDiffOptions], item: Item) -> Draft:
    solution = context.mirror.diff(item.base, item.head)
    image = context.plan.override.base_image
    return Draft(
        environment=context.environment(Recipe(image=image) if image else Recipe(), item),
        solution=solution,
        calibration=changes.calibration(Patch(solution)),
        facts={"pr_merged_at": item.date.isoformat(), "diff_format": "unified", "context_files": item.paths},
    )


PIPELINE = Pipeline(
    name="pr_diff",
    description="A merged PR, graded by the likeness of the agent's diff to it. Any language.",
    options=PrDiffOptions,
    reward="diff",
    source=history.pull_requests,
    screen=screen,
    instruct=rewriting(instruct),
    build=build,
)
