"""pr_diff: a merged PR, graded by how close the agent's diff comes to it."""

from pydantic import Field

from r2e_assets.context import Context
from r2e_assets.context.options import DatedOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction, Recipe
from r2e_assets.core.stage_records import Change, HistoryItem, Proof
from r2e_assets.curation.chores import chore_by_diff
from r2e_assets.curation.describe import describe
from r2e_assets.curation.instruction import with_sections
from r2e_assets.curation.method import Method
from r2e_assets.curation.paths import classify
from r2e_assets.curation.rewrite import rewriting
from r2e_assets.curation.screening import check_shape, checked_diff, fingerprint
from r2e_assets.evidence.change_files import ChangeFiles
from r2e_assets.git.patches import is_changelog
from r2e_assets.languages import is_test
from r2e_assets.languages.python.purge import packages_in, purge
from r2e_assets.pipelines.base import OneAtATime, Pipeline, prepare_nothing
from r2e_assets.sources import history
from verifier.patch import Patch


class PrDiffOptions(DatedOptions):
    max_files_per_pr: int = Field(default=5, ge=1, description="A PR that changes more files is skipped.")
    min_loc_changed: int = Field(default=3, ge=0, description="A PR with fewer added and removed lines is skipped.")


def screen(context: Context[PrDiffOptions], item: HistoryItem) -> str:
    check_shape(item)
    if (kind := classify(item.paths)) != "keep":
        raise Skip(f"{kind}_diff")
    if len(item.files) > 2 * context.options.max_files_per_pr:  # a rename is listed twice, and counts once
        raise Skip("too_many_files")
    patch = checked_diff(context, item)
    if len(patch.files) > context.options.max_files_per_pr:
        raise Skip("too_many_files")
    if reason := chore_by_diff(patch):
        raise Skip(reason)
    if len(patch.changed) < context.options.min_loc_changed:
        raise Skip("diff_too_small")
    return fingerprint(patch)


def prove(context: Context[PrDiffOptions], item: HistoryItem) -> Proof:
    """No test grades the task, so there is nothing to run."""
    image, base = context.plan.override.base_image, context.tree(item.base)
    packages = packages_in(path for path in base.paths if path.endswith("/__init__.py") and not is_test(path))
    recipe = Recipe(tools="\n".join(purge(base, packages)))
    return Proof(
        change=Change(gold=context.mirror.diff(item.base, item.head)),
        recipe=recipe.replace(image=image) if image else recipe,
        facts={"pr_merged_at": item.date.isoformat(), "diff_format": "unified", "context_files": item.paths},
    )


def instruct(context: Context[PrDiffOptions], item: HistoryItem, proof: Proof) -> Instruction:
    patch = Patch(proof.change.gold)
    method = Method(ChangeFiles(context, item, proof.change).edited, "", judges_wording=False)
    try:
        return with_sections(describe(context, item, patch, item.paths, (), method))
    except Skip:
        # The changelog's lines are graded like the rest, so it is drawn on only when nothing else tells the task.
        secret = [path for path in item.paths if not is_changelog(path)]
        return with_sections(describe(context, item, patch, secret, (), method))


PIPELINE = Pipeline(
    name="pr_diff",
    description="A merged PR, graded by the likeness of the agent's diff to it. Any language.",
    options=PrDiffOptions,
    reward="diff",
    item_type=HistoryItem,
    proof_type=Proof,
    source=history.pull_requests,
    screen=screen,
    prepare=prepare_nothing,
    prove=OneAtATime(prove),
    instruct=rewriting(instruct),
)
