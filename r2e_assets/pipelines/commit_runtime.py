"""commit_runtime: a commit, graded by the tests that it made pass."""

from dataclasses import replace

from r2e_assets.context import Context
from r2e_assets.context.options import GradedOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.curation.screening import screen_graded
from r2e_assets.pipelines import pr_runtime
from r2e_assets.sources import history


def screen(context: Context[GradedOptions], item: HistoryItem) -> str:
    if item.is_merge:
        raise Skip("merge_commit")
    return screen_graded(context, item)


PIPELINE = replace(
    pr_runtime.PIPELINE,
    name="commit_runtime",
    description="A commit, graded by the tests that it made pass.",
    source=history.if_testable(history.commits),
    screen=screen,
)
