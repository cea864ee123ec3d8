"""What a partition's stages have left: each one's records for the next, its rows for the funnel, and its summary.

The files of a stage outlast a new run, which takes them over if its inputs are the same. `completed.json` says which
stages the latest run has been through.
"""

import gzip
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from r2e_assets.core import cache
from r2e_assets.core.errors import Damaged, UserError
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record, Source
from r2e_assets.core.stage_records import STAGES, Dropped, Label
from r2e_assets.datasets.projection import Move
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import STAGE_ITEMS

_RECORDS_IN_A_PART = 100


class Outcome(NamedTuple):
    """What one stage made of one item."""

    label: Label
    result: Record  # the record for the next stage, or Dropped
    columns: dict[str, Any] | None = None  # more for its row in the funnel
    sample: str = ""  # the stage's summary shows the first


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
        return [record for part in self.in_parts(stage, shape) for record in part]

    def in_parts[RecordT: Record](self, stage: str, shape: type[RecordT]) -> Iterator[list[RecordT]]:
        """Yields a stage's records, so few at a time that memory does not grow with their number."""
        path = self.records_file(stage)
        if stage not in self._completed() or not path.exists():
            raise self.missing(stage)
        try:
            with gzip.open(path) as lines:
                for part in itertools.batched(lines, _RECORDS_IN_A_PART, strict=False):
                    yield list(map(shape.model_validate_json, part))
        except cache.UNREADABLE:
            raise Damaged(path, self._remedy(stage)) from None

    def reusable(self, stage: str, inputs: str) -> Summary | None:
        """Returns the summary of an earlier run of the stage with these inputs, if its files are whole."""
        stored = self._stored(stage)
        return stored.summary if stored and stored.inputs == inputs else None

    def reuse(self, stage: str) -> None:
        self._complete(stage)
        self._is_funnel_behind = True

    def write(self, stage: str, outcomes: Iterable[Outcome], inputs: str = "", **more: Any) -> Summary:
        """Stores a stage's outcomes. `more` holds further fields of its summary."""
        with self._home.scratch() as scratch:
            summary, rows = self._take_in(stage, outcomes, scratch / "records")
            summary = summary.replace(**more)
            fingerprint, earlier = summary.version + hashlib.sha256(rows).hexdigest()[:16], self._stored(stage)
            is_new = not earlier or earlier.fingerprint != fingerprint
            if is_new:
                (self.folder / f"{stage}.json").unlink(missing_ok=True)
                self._complete(stage, is_done=False)
                (scratch / "records").replace(self.records_file(stage))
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

    def _take_in(self, stage: str, outcomes: Iterable[Outcome], records: Path) -> tuple[Summary, bytes]:
        """Writes the kept records to a file, one at a time. Returns their summary, and all rows for the funnel."""
        version, kept, sample = hashlib.sha256(), 0, ""
        dropped: dict[str, Dropped] = {}
        rows = []
        with gzip.open(records, "wb", compresslevel=1) as file:
            for outcome in outcomes:
                rows.append(self._row(stage, outcome))
                if isinstance(outcome.result, Dropped):
                    dropped[outcome.label.key] = outcome.result
                else:
                    file.write(line := f"{outcome.result.model_dump_json()}\n".encode())
                    version.update(line)
                    kept, sample = kept + 1, sample or outcome.sample
        return _summary_of(kept, dropped, version.hexdigest()[:16]).replace(sample=sample), self._rows.lines(rows)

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
        label, result, columns, _ = outcome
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


def _summary_of(kept: int, dropped: dict[str, Dropped], version: str) -> Summary:
    skips = {key: each for key, each in dropped.items() if each.status == "skipped"}
    return Summary(
        kept=kept,
        skipped=_counted(each.reason for each in skips.values()),
        errors=_counted(each.detail for each in dropped.values() if each.status == "error"),
        dropped={key: each.reason for key, each in skips.items() if each.is_conclusive},
        version=version,
    )


def _counted(words: Iterable[str]) -> dict[str, int]:
    return dict(Counter(words).most_common())
