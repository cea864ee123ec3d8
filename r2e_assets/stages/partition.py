"""One repository × pipeline, as its stages see it."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from r2e_assets.context import Context
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Plan, Settings
from r2e_assets.core.stage_records import STAGES, BuiltTask
from r2e_assets.git import fetch, naming
from r2e_assets.pipelines import options_for, pipeline_named
from r2e_assets.sandbox import open_sandbox
from r2e_assets.stages.results import Outcome, Results, Summary
from r2e_assets.warehouse.ledger import Ledger, read_ledger

_PLAN_REMEDY = "run `r2e generate` for that repository and pipeline again, or delete the file"


class Listener:
    """Is told how a run goes. This one ignores it."""

    def progress(self, step: str, done: int, total: int) -> None:
        """Hears that `done` of a step's `total` items are done."""

    def finished(self, stage: str, summary: Summary) -> None:
        """Hears that a stage has ended."""


def stored_plans(home: Home) -> list[Plan]:
    return [Plan.from_file(path, _PLAN_REMEDY) for path in sorted(home.partitions.glob("*/*/plan.json"))]


def dataset_folder(home: Home, settings: Settings) -> Path:
    return Path(settings.out).expanduser().resolve() if settings.out else home.dataset


class Partition:
    def __init__(
        self, home: Home, repo: str, pipeline: str, run_id: str = "", listener: Listener | None = None, budget: str = ""
    ) -> None:
        """`repo` is a known repository's name, or anything that --repo takes."""
        if re.match(r"(?i)https?://[^/]*@", repo):
            raise UserError("a partition key may not hold credentials: set GITHUB_TOKEN or GITLAB_TOKEN")
        self.home, self.repo, self.run_id = home, repo, run_id
        self.budget = budget or run_id or uuid.uuid4().hex
        self.source = naming.lookup(home, repo) or naming.register(home, repo)
        self.pipeline = pipeline_named(pipeline)
        self.listener = listener or Listener()
        self.results = Results(home, self.source, pipeline, run_id)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Locks the partition, so that two runs of it take turns."""
        with self.home.lock("partition", self.source.name, self.pipeline.name):
            try:
                yield
            finally:
                if "context" in vars(self):
                    self.context.sandbox.close()
                self.results.update_funnel()

    @cached_property
    def context(self) -> Context[Any]:
        """Returns the context of the stored plan, for a stage that runs without the first."""
        return self.context_for(self.plan().replace(source=self.source))  # the clone may have moved since

    def ensure_mirror(self) -> None:
        """Fetches again for a stage that runs without the first, after `r2e clean` or a move of the clone."""
        if not self.context.mirror.path.exists():
            fetch.sync(self.home, self.source, self.context.plan.head)

    def context_for(self, plan: Plan) -> Context[Any]:
        options = options_for(self.pipeline, plan.settings.options)
        sandbox = open_sandbox(plan.settings.sandbox, self.home)
        return Context(self.home, plan, options, sandbox, fetch.mirror_of(self.home, plan.source), self.budget)

    @property
    def dataset(self) -> Path:
        return dataset_folder(self.home, self.context.plan.settings)

    def plan(self) -> Plan:
        try:
            return Plan.from_file(self.results.folder / "plan.json", _PLAN_REMEDY)
        except FileNotFoundError:
            raise self.results.missing(STAGES[0]) from None

    def built(self, stage: str) -> list[BuiltTask]:
        """Returns the tasks that one of the last three stages kept."""
        return self.results.records(stage, BuiltTask)

    def ledger(self) -> Ledger:
        return read_ledger(self.home, self.source.name)

    def begin(self, plan: Plan) -> None:
        self.results.begin()
        write_atomic(self.results.folder / "plan.json", plan.model_dump_json())

    def finish(self, stage: str, outcomes: Iterable[Outcome], inputs: str = "", **more: Any) -> Summary:
        summary = self.results.write(stage, outcomes, inputs, **more)
        self.listener.finished(stage, summary)
        return summary

    def take_over(self, stage: str, inputs: str, is_usable: Callable[[], bool] = lambda: True) -> Summary | None:
        """Ends a stage with an earlier run's results, if that had the same inputs. Returns None if it had not."""
        summary = self.results.reusable(stage, inputs)
        if not summary:
            return None
        self.results.reuse(stage)
        if not is_usable():
            return None
        self.listener.finished(stage, summary)
        return summary
