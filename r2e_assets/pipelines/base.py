"""What a pipeline is, and what its steps are given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Generic, Self, TypeVar, cast

from pydantic import Field, model_validator

from r2e_assets.clients.git import Mirror, Tree
from r2e_assets.clients.mirror import mirror_of
from r2e_assets.errors import Skip
from r2e_assets.files import digest
from r2e_assets.home import Home
from r2e_assets.models import Instruction, Item, Plan, Recipe, Record, RewardKind
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks.write import Draft
from r2e_assets.warehouse.store import Rows


class Options(Record):
    """These choose which items are examined. They have no effect on what becomes of one."""

    limit: int = Field(default=50, ge=1, description="How many of the newest items to examine.")


class DatedOptions(Options):
    since: date | None = Field(default=None, description="The first day, in UTC.")
    until: date | None = Field(default=None, description="The last day, in UTC.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is after until")
        return self

    def covers(self, item: Item) -> bool:
        return (self.since or date.min) <= item.date.date() <= (self.until or date.max)


T = TypeVar("T")
O_co = TypeVar("O_co", bound=Options, covariant=True)


@dataclass(frozen=True)
class Context(Generic[O_co]):
    home: Home
    plan: Plan
    options: O_co
    sandbox: Sandbox
    budget: str = ""  # names the spending that is capped together: one command, backfill or run
    notes: list[str] = field(default_factory=list)  # what a source wants said in the run's summary
    _done: dict[str, object] = field(default_factory=dict)

    @cached_property
    def mirror(self) -> Mirror:
        return mirror_of(self.home, self.plan.source)

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.home, self.plan.source.name, self.plan.pipeline)

    def tree(self, commit: str) -> Tree:
        return Tree(self.mirror, commit)

    def once(self, name: str, work: Callable[[], T]) -> T:
        """For work that all of a run's items share. A Skip is shared too."""
        key = digest(name, self.plan)
        with self.home.lock("once", key):
            if key not in self._done:
                try:
                    self._done[key] = work()
                except Skip as skip:
                    self._done[key] = skip
        if isinstance(done := self._done[key], Skip):
            raise Skip(done.reason, done.detail, done.log)
        return cast(T, done)

    def with_files(self, commit: str, files: Mapping[str, bytes]) -> str:
        """A commit of our own making."""
        with self.home.scratch() as scratch:
            return self.mirror.commit_with(commit, files, scratch / "index")

    @property
    def task_prefix(self) -> str:
        return f"{self.plan.source.slug}-{self.plan.pipeline}-"

    def task_id(self, item: Item) -> str:
        return self.task_prefix + item.key

    def environment(self, recipe: Recipe, item: Item) -> Environment:
        fetched = self.plan.public and item.base_is_upstream
        return Environment.of(recipe, self.mirror, item.base, self.plan.source.location if fetched else "")


Step = Callable[[Context[Any], Item], Item]


@dataclass(frozen=True)
class Pipeline:
    """Each step works on one item, and drops it by raising Skip. The stages do the looping, caching and recording."""

    name: str
    description: str
    options: type[Options]
    reward: RewardKind
    source: Callable[[Context[Any]], list[Item]]  # newest first; may raise NotApplicable
    screen: Step  # the cheap filters; it sets the fingerprint that duplicates are found by
    instruct: Callable[[Context[Any], Item], Instruction]
    build: Callable[[Context[Any], Item], Draft]
    prove: Step | None = None  # the costly filter, which runs tests
    needs_model: bool = False
