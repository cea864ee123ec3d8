"""What every step of a pipeline is given."""

from dataclasses import dataclass, field
from functools import cached_property

from r2e_assets.context.options import Options
from r2e_assets.core.home import Home
from r2e_assets.core.records import Override, Plan, Recipe
from r2e_assets.core.stage_records import Label
from r2e_assets.git.mirror import Mirror, Tree
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.sandbox.environment import Environment, Start
from r2e_assets.warehouse.store import Rows


@dataclass(frozen=True)
class Context[OptionsT: Options]:
    home: Home
    plan: Plan
    options: OptionsT
    sandbox: Sandbox
    mirror: Mirror
    budget: str = ""  # names the spending that is capped together: one command, backfill or run
    notes: list[str] = field(default_factory=list)  # what a source wants said in the run's summary
    repairs: list[Override] = field(default_factory=list)  # those that a model found in this run, oldest first

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.home, self.plan.source.name, self.plan.pipeline)

    def tree(self, commit: str) -> Tree:
        return self.mirror.tree(commit)

    @property
    def task_prefix(self) -> str:
        return f"{self.plan.source.slug}-{self.plan.pipeline}-"

    def task_id(self, item: Label) -> str:
        return self.task_prefix + item.key

    def environment(self, recipe: Recipe, base: str, start: Start | None = None) -> Environment:
        url = self.plan.source.location if self.plan.public else ""
        return Environment.of(recipe, self.tree(base), url, start)
