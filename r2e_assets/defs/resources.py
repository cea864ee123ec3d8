"""What the assets are given."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import dagster as dg
from pydantic import PrivateAttr

from r2e_assets.defs.liveness import alive
from r2e_assets.stages.partition import Listener, Partition
from r2e_assets.stages.results import Summary
from r2e_assets.storage import open_home

BUDGET_TAG = "r2e/command"
_LOGGED_STEPS = 10  # a long step is logged at each tenth of its items
_latest_run = ExitStack()

StepContext = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


class LoggingListener(Listener):
    """Writes a run's progress and findings to Dagster's log, and passes them on."""

    def __init__(self, log: dg.DagsterLogManager, other: Listener) -> None:
        self.log, self._other = log, other
        self._logged = ("", 0)

    def progress(self, step: str, done: int, total: int) -> None:
        self._other.progress(step, done, total)
        share = (step, done * _LOGGED_STEPS // total if total >= _LOGGED_STEPS else 0)
        if total and share != self._logged:
            self._logged = share
            self.log.info(f"{step}: {done} of {total}")

    def finished(self, stage: str, summary: Summary) -> None:
        self._other.finished(stage, summary)
        errors = (f"{count} items ended in an error: {message}" for message, count in summary.errors.items())
        if lines := [*errors, *map(str, summary.moves), *summary.notes]:
            self.log.warning("\n".join(lines))


class PartitionResource(dg.ConfigurableResource["PartitionResource"]):
    """The run's repository and pipeline, which stay locked while the run lasts."""

    listener: dg.ResourceDependency[Listener]

    _held: ExitStack = PrivateAttr()
    _partition: Partition | None = PrivateAttr(default=None)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with ExitStack() as self._held:
            yield self

    def open(self, context: StepContext) -> Partition:
        """Returns the partition, which logs to this step from now on."""
        listener = LoggingListener(context.log, self.listener)
        if not self._partition:
            self._partition = self._lock(context)
        self._partition.listener = listener
        return self._partition

    def _lock(self, context: StepContext) -> Partition:
        run, key = context.run, context.partition_key
        assert isinstance(key, dg.MultiPartitionKey)
        repo, pipeline = key.keys_by_dimension["repo"], key.keys_by_dimension["pipeline"]
        partition = Partition(open_home(), repo, pipeline, run.run_id, budget=budget_of(run))
        # Held until this process's next run, since Dagster tears resources down before it reports a run's end.
        _latest_run.close()
        _latest_run.enter_context(alive(partition.home, run.run_id))
        self._held.enter_context(partition.working())
        return partition


def budget_of(run: dg.DagsterRun) -> str:
    """Names the spending that is capped together."""
    return run.tags.get(BUDGET_TAG) or run.tags.get("dagster/backfill") or run.run_id


def resources(listener: Listener | None = None) -> dict[str, object]:
    return {"partition": PartitionResource(listener=listener or Listener())}
