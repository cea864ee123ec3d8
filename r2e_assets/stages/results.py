"""What a partition's stages have left: each one's records for the next, its rows for the funnel, and its summary.

The files of a stage outlast a new run, which takes them over if its inputs are the same. `completed.json` says which
stages the latest run has been through.
"""

import gzip
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from r2e_assets.core import cache
from r2e_assets.core.errors import Damaged, UserError
from r2e_assets.core.files import write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record, Source
from r2e_assets.core.stage_records import STAGES, Dropped, Label
from r2e_assets.datasets.projection import Move
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import STAGE_ITEMS


class Outcome(NamedTuple):
    """What one stage made of one item."""

    label: Label
    result: Record  # the record for the next stage, or Dropped
    columns: dict[str, Any] | None = None  # more for its row in the funnel


class Summary(Record):
    """What one stage did."""

    kept: int
    skipped: dict[str, int]  # by reason
    errors: dict[str, int]  # by message
    dropped: dict[str, str]  # the reason for each skip that is evidence against a task, by the item's key
    version: str  # equal when it kept the same
    sample: str = ""
    notes: tuple[str, ...] = ()
    not_applicable: str = ""
    moves: tuple[Move, ...] = ()
    from_earlier_runs: int = 0  # how many of those that a dataset keeps were not made by this run


class _Stored(Record):
    summary: Summary
    inputs: str = ""  # a later run with these may take the stage over; empty if none may
    fingerprint: str = ""  # of its records and rows
    sizes: tuple[int, ...] = ()  # of their two files


class Results:
    def __init__(self, home: Home, source: Source, pipeline: str, run_id: str = "") -> None:
        self._home, self._run_id = home, run_id
        self._title = f"{source.name} × {pipeline}"
        self._task_prefix = f"{source.slug}-{pipeline}-"
        self._rows = Rows(home, source.name, pipeline)
        self.folder = home.partition(source.name, pipeline)
        self._is_funnel_behind = False

    def begin(self) -> None:
        """Starts a new run, for which nothing that the stages left is an input any more."""
        cache.store(self.folder / "completed.json", {})
        for partial in self.folder.glob(".*.r2e-partial"):
            partial.unlink()

    def summaries(self) -> dict[str, Summary]:
        """Returns those of the stages that the latest run has been through."""
        return {stage: self.summary(stage) for stage in self._completed()}

    def upcoming(self) -> tuple[str, str]:
        """Returns the first stage that is not done, and the id of the Dagster run that did the one before it."""
        completed = self._completed()
        return next((stage for stage in STAGES if stage not in completed), ""), ["", *completed.values()][-1]

    def summary(self, stage: str) -> Summary:
        if stage not in self._completed():
            raise self.missing(stage)
        return _Stored.from_file(self.folder / f"{stage}.json", self._remedy(stage)).summary

    def records[RecordT: Record](self, stage: str, shape: type[RecordT]) -> list[RecordT]:
        path = self.records_file(stage)
        if stage not in self._completed() or not path.exists():
            raise self.missing(stage)
        try:
            return [shape.model_validate_json(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        except cache.UNREADABLE:
            raise Damaged(path, self._remedy(stage)) from None

    def reusable(self, stage: str, inputs: str) -> Summary | None:
        """Returns the summary of an earlier run of the stage with these inputs, if its files are whole."""
        stored = self._stored(stage)
        return stored.summary if stored and stored.inputs == inputs else None

    def reuse(self, stage: str) -> None:
        self._complete(stage)
        self._is_funnel_behind = True

    def write(self, stage: str, outcomes: Sequence[Outcome], inputs: str = "", **more: Any) -> Summary:
        """Stores a stage's outcomes. `more` holds further fields of its summary."""
        kept = [outcome.result for outcome in outcomes if not isinstance(outcome.result, Dropped)]
        records = "".join(f"{record.model_dump_json()}\n" for record in kept).encode()
        rows = self._rows.lines(self._row(stage, outcome) for outcome in outcomes)
        version = hashlib.sha256(records).hexdigest()[:16]
        summary = _summary_of(outcomes, version).replace(**more)
        fingerprint, earlier = version + hashlib.sha256(rows).hexdigest()[:16], self._stored(stage)
        is_new = not earlier or earlier.fingerprint != fingerprint
        if is_new:
            (self.folder / f"{stage}.json").unlink(missing_ok=True)
            self._complete(stage, is_done=False)
            write_atomic(self.records_file(stage), gzip.compress(records, compresslevel=1), durable=False)
            parquet.write_lines(self._home, STAGE_ITEMS, rows, self.rows_file(stage))
        # An error is tried again, so a stage that had one is never taken over.
        self.store_summary(stage, summary, "" if summary.errors else inputs, fingerprint)
        self.reuse(stage)
        self._rows.flush()
        if is_new:
            self.update_funnel()
        return summary

    def store_summary(self, stage: str, summary: Summary, inputs: str = "", fingerprint: str = "") -> None:
        stored = _Stored(summary=summary, inputs=inputs, fingerprint=fingerprint, sizes=self._sizes(stage))
        cache.store(self.folder / f"{stage}.json", stored)

    def update_funnel(self, always: bool = False) -> None:
        """Shows the warehouse the latest run's rows. They are one file, so a reader never sees two runs mixed."""
        files = {self.rows_file(stage): run_id for stage, run_id in self._completed().items()}
        if files and (always or self._is_funnel_behind):
            parts = (
                f"SELECT * REPLACE ({parquet.literal(run_id)} AS run_id) FROM ({parquet.select_parquet([path])})"
                for path, run_id in files.items()
            )
            target = self._home.warehouse / STAGE_ITEMS.name / f"{self._rows.name}.parquet"
            with parquet.naming_damage(files):
                parquet.write_parquet(self._home, " UNION ALL ".join(parts), target)
        self._is_funnel_behind = False

    def records_file(self, stage: str) -> Path:
        return self.folder / f"{stage}.jsonl.gz"

    def rows_file(self, stage: str) -> Path:
        return self.folder / f"{stage}.parquet"

    def missing(self, stage: str) -> UserError:
        return UserError(f"materialize {stage} for {self._title} first")

    def _remedy(self, stage: str) -> str:
        return f"materialize {stage} again, or run `r2e generate`"

    def _completed(self) -> dict[str, str]:
        """Returns the id of the Dagster run that did each stage, in their order."""
        return cache.load(self.folder / "completed.json", dict[str, str]) or {}

    def _complete(self, stage: str, is_done: bool = True) -> None:
        """Notes the stage as the last one done, or as the first one not done. What came after it no longer counts."""
        completed = {name: run for name, run in self._completed().items() if name in STAGES[: STAGES.index(stage)]}
        cache.store(self.folder / "completed.json", {**completed, stage: self._run_id} if is_done else completed)

    def _stored(self, stage: str) -> _Stored | None:
        stored = cache.load(self.folder / f"{stage}.json", _Stored)
        return stored if stored and stored.sizes == self._sizes(stage) else None

    def _sizes(self, stage: str) -> tuple[int, ...]:
        return tuple(path.stat().st_size for path in (self.records_file(stage), self.rows_file(stage)) if path.exists())

    def _row(self, stage: str, outcome: Outcome) -> dict[str, Any]:
        label, result, columns = outcome
        row = {
            "stage": stage,
            "position": STAGES.index(stage) + 1,
            "item": label.key,
            "task_id": self._task_prefix + label.key,
            "title": label.title,
            "head_commit": label.head,
            "url": label.url,
            "status": "kept",
        }
        if isinstance(result, Dropped):
            row |= result.model_dump(exclude={"is_conclusive"})
        return row | columns if columns else row


def _summary_of(outcomes: Sequence[Outcome], version: str) -> Summary:
    dropped = {label.key: result for label, result, _ in outcomes if isinstance(result, Dropped)}
    skips = {key: each for key, each in dropped.items() if each.status == "skipped"}
    return Summary(
        kept=len(outcomes) - len(dropped),
        skipped=_counted(each.reason for each in skips.values()),
        errors=_counted(each.detail for each in dropped.values() if each.status == "error"),
        dropped={key: each.reason for key, each in skips.items() if each.is_conclusive},
        version=version,
    )


def _counted(words: Iterable[str]) -> dict[str, int]:
    return dict(Counter(words).most_common())
