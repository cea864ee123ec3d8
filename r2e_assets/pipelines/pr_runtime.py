"""pr_runtime: a merged PR, graded by the tests that it made pass."""

from r2e_assets.pipelines import graded, history
from r2e_assets.pipelines.base import Pipeline
from r2e_assets.pipelines.repair import repairing
from r2e_assets.pipelines.rewrite import rewriting

PIPELINE = Pipeline(
    name="pr_runtime",
    description="A merged PR, graded by the tests that it made pass.",
    options=graded.GradedOptions,
    reward="graded",
    source=graded.if_testable(history.pull_requests),
    screen=graded.screen,
    prove=repairing(graded.prove),
    instruct=rewriting(graded.instruct),
    build=graded.build,
)
