"""commit_runtime: a commit, graded by the tests that it made pass."""

from dataclasses import replace

from r2e_assets.errors import Skip
from r2e_assets.models import Item
from r2e_assets.pipelines import graded, history, pr_runtime
from r2e_assets.pipelines.base import Context


def screen(context: Context[graded.GradedOptions], item: Item) -> Item:
    if item.is_merge:
        raise Skip("merge_commit")
    return graded.screen(context, item)


PIPELINE = replace(
    pr_runtime.PIPELINE,
    name="commit_runtime",
    description="A commit, graded by the tests that it made pass.",
    source=graded.if_testable(history.commits),
    screen=screen,
)
