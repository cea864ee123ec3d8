"""pr_runtime: a merged PR, graded by the tests that it made pass."""

from r2e_assets.context.options import GradedOptions
from r2e_assets.core.stage_records import HistoryItem, TestedProof
from r2e_assets.curation.describe import describe_graded
from r2e_assets.curation.rewrite import rewriting
from r2e_assets.curation.screening import screen_graded
from r2e_assets.evidence import real_changes
from r2e_assets.evidence.repair import repairing
from r2e_assets.pipelines.base import OneAtATime, Pipeline, prepare_nothing
from r2e_assets.sources import history

PIPELINE = Pipeline(
    name="pr_runtime",
    description="A merged PR, graded by the tests that it made pass.",
    options=GradedOptions,
    reward="graded",
    item_type=HistoryItem,
    proof_type=TestedProof,
    source=history.if_testable(history.pull_requests),
    screen=screen_graded,
    prepare=prepare_nothing,
    prove=OneAtATime(repairing(real_changes.prove)),
    instruct=rewriting(describe_graded),
)
