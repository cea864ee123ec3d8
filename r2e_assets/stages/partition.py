"""One repository × pipeline: its plan, and what each stage left for the next."""

import hashlib
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from r2e_assets.clients import source as sources
from r2e_assets.errors import UserError
from r2e_assets.files import replacing, write_atomic
from r2e_assets.home import Home
from r2e_assets.models import Item, Outcome, Plan, Record
from r2e_assets.pipelines import options_for, pipeline_named
from r2e_assets.pipelines.base import Context
from r2e_assets.sandbox import open_sandbox
from r2e_assets.warehouse.tables import STAGE_ITEMS

STAGES = (
    "raw_prs",
    "filtered_candidates",
    "stripped_instructions",
    "built_task_dirs",
    "oracle_trial_results",
    "published_dataset",
)
Progress = Callable[[str, int, int], None]  # what is going on, how many are done, out of how many


class Summary(Record):
    """What one stage did."""

    kept: int
    skipped: dict[str, int]  # by reason
    errors: dict[str, int]  # by message
    dropped_keys: tuple[str, ...]
    version: str  # equal when it kept the same
    sample: Item | None


def stored_plans(home: Home) -> list[Plan]:
    return [Plan.model_validate_json(path.read_bytes()) for path in sorted(home.partitions.glob("*/*/plan.json"))]


class Partition:
    def __init__(
        self, home: Home, repo: str, pipeline: str, run_id: str = "", progress: Progress | None = None, budget: str = ""
    ) -> None:
        """`repo` is a known repository's name, or anything that --repo takes."""
        if re.match(r"(?i)https?://[^/]*@", repo):
            raise UserError("a partition key may not hold credentials: set GITHUB_TOKEN or GITLAB_TOKEN")
        self.home, self.repo, self.run_id = home, repo, run_id
        self.budget = budget or run_id or uuid.uuid4().hex
        self.source = sources.lookup(home, repo) or sources.register(home, repo)
        self.pipeline = pipeline_named(pipeline)
        self.progress: Progress = progress or (lambda *_: None)
        self.folder = home.partition(self.source.name, pipeline)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Two runs of one partition take turns."""
        with self.home.lock("partition", self.source.name, self.pipeline.name):
            try:
                yield
            finally:
                if "context" in self.__dict__:
                    self.context.sandbox.close()

    @cached_property
    def context(self) -> Context[Any]:
        return self.context_for(self.plan())

    def context_for(self, plan: Plan) -> Context[Any]:
        options = options_for(self.pipeline, plan.settings.options)
        return Context(self.home, plan, options, open_sandbox(plan.settings.sandbox, self.home), self.budget)

    def plan(self) -> Plan:
        return Plan.model_validate_json(self._read("plan.json", STAGES[0]))

    def begin(self, plan: Plan) -> None:
        """What the stages left under another plan is no input for this one."""
        for path in [*self.folder.glob("*.json*"), *self.folder.glob(".*.r2e-partial")]:
            path.unlink()
        write_atomic(self.folder / "plan.json", plan.model_dump_json())

    def items(self, stage: str) -> list[Item]:
        return [Item.model_validate_json(line) for line in self._read(f"{stage}.jsonl", stage).splitlines()]

    def summary(self, stage: str) -> Summary:
        return Summary.model_validate_json(self._read(f"{stage}.json", stage))

    def summaries(self) -> dict[str, Summary]:
        """Those of the stages that have run under the present plan."""
        return {stage: self.summary(stage) for stage in STAGES if (self.folder / f"{stage}.json").exists()}

    def finish(self, stage: str, outcomes: Sequence[Outcome]) -> Summary:
        kept = [outcome.item for outcome in outcomes if outcome.status == "kept"]
        version = hashlib.sha256()
        with replacing(self.folder / f"{stage}.jsonl") as partial, partial.open("wb") as file:
            for item in kept:
                line = item.model_dump_json().encode() + b"\n"
                file.write(line)
                version.update(line)
        self.context.rows.replace(STAGE_ITEMS, stage, (self._row(stage, outcome) for outcome in outcomes))
        self.context.rows.flush()
        summary = Summary(
            kept=len(kept),
            skipped=dict(Counter(each.reason for each in outcomes if each.status == "skipped").most_common()),
            errors=dict(Counter(each.detail for each in outcomes if each.status == "error").most_common()),
            dropped_keys=tuple(each.item.key for each in outcomes if each.status == "skipped"),
            version=version.hexdigest()[:16],
            sample=kept[0].but(evidence=None) if kept else None,
        )
        write_atomic(self.folder / f"{stage}.json", summary.model_dump_json())
        return summary

    def _row(self, stage: str, outcome: Outcome) -> dict[str, Any]:
        item = outcome.item
        row = outcome.model_dump(exclude={"item"})
        row |= {"stage": stage, "position": STAGES.index(stage) + 1, "run_id": self.run_id, "item": item.key}
        row |= {"task_id": self.context.task_id(item), "title": item.title, "head_commit": item.head, "url": item.url}
        if stage == "stripped_instructions" and (said := item.instruction):
            row |= {"instruction": said.text, "instruction_source": said.source, "stripped": said.stripped}
        return row

    def _read(self, name: str, stage: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise UserError(f"materialize {stage} for {self.source.name} × {self.pipeline.name} first") from None
