"""What the assets are given."""

from collections.abc import Iterator
from contextlib import ExitStack

import dagster as dg

from r2e_assets.defs.liveness import alive
from r2e_assets.home import open_home
from r2e_assets.stages.partition import Partition

BUDGET_TAG = "r2e/command"
_latest_run = ExitStack()


@dg.resource(
    required_resource_keys={"progress"}, description="The run's repository and pipeline, locked while it lasts."
)
def partition(context: dg.InitResourceContext) -> Iterator[Partition]:
    assert context.run
    pipeline, repo = context.run.tags["dagster/partition"].split("|", 1)
    budget = context.run.tags.get(BUDGET_TAG) or context.run.tags.get("dagster/backfill", "")
    opened = Partition(open_home(), repo, pipeline, context.run.run_id, context.resources.progress, budget)
    # Held until this process's next run, since Dagster tears resources down before it reports a run's end.
    _latest_run.close()
    _latest_run.enter_context(alive(opened.home, context.run.run_id))
    with opened.working():
        yield opened


RESOURCES = {"partition": partition, "progress": dg.ResourceDefinition.none_resource("The CLI's progress bars.")}
