"""The ledger, which alone says what stands: append-only entries by task id and revision.

An entry's `event` is one of these:

    verdict     the gate's named checks on a revision
    rejected    the user's word against a task, until it is `cleared`
    published   a dataset folder took the revision
    dropped     a run examined the task's item again, did not keep it, and took it out of a folder
    unlisted    the task left a folder for another cause, as when `select` did not choose it

The SQL models `task_status` and `placements` turn the entries into status. This module reads those same models.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb

from r2e_assets.core.home import Home
from r2e_assets.core.records import Verdict
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.parquet import Row
from r2e_assets.warehouse.sql_models import built_in_sql
from r2e_assets.warehouse.store import Rows, spooling_partitions, stored_files
from r2e_assets.warehouse.tables import FLAKY_MARKS, LEDGER, TASK_REVISIONS, Table

Event = Literal["verdict", "rejected", "cleared", "published", "dropped", "unlisted"]
_MODELS = ("stg_verdicts", "task_status", "placements")


class Standing(NamedTuple):
    """One row of `task_status`."""

    repo: str
    pipeline: str
    task_id: str
    content_hash: str
    status: str
    status_reason: str | None
    is_rejected: bool  # by the user
    is_barred: bool  # every revision of the task is out, whatever its own verdict
    was_ever_out: bool
    sandbox: str | None  # of its latest verdict; None if it has had none
    oracle_reward: float | None
    nop_reward: float | None
    checks: list[dict[str, Any]] | None
    log: str | None
    title: str
    url: str | None
    base_commit: str
    head_commit: str

    @property
    def may_be_published(self) -> bool:
        return self.status in ("verified", "removed")

    @property
    def is_out(self) -> bool:
        return self.status in ("withdrawn", "rejected")


@dataclass(frozen=True)
class Ledger:
    """What the ledger said when it was read."""

    revisions: dict[str, Standing]  # by content hash
    barred: dict[str, str]  # from a task's id to the reason
    placements: dict[str, dict[str, str]]  # from a dataset's name and a task's id to the revision there

    def why_out(self, task_id: str, content_hash: str) -> str:
        """Returns why the revision may not be in a dataset, or nothing. The ledger need not know that revision."""
        standing = self.revisions.get(content_hash)
        if standing and standing.is_out:
            return standing.status_reason or standing.status
        return self.barred.get(task_id, "")


def read_ledger(home: Home, repo: str = "") -> Ledger:
    """Reads the entries of one repository, or of all. A user's own SQL models have no say here."""
    files = _flushed_files(home, repo, LEDGER, TASK_REVISIONS)
    entries, revisions = tuple(files[LEDGER.name]), tuple(files[TASK_REVISIONS.name])
    with parquet.unchanging(home):
        stamps = tuple((each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, entries + revisions))
        return _read(entries, revisions, stamps)


@lru_cache(maxsize=2)
def _read(entries: tuple[Path, ...], revision_files: tuple[Path, ...], stamps: object) -> Ledger:
    """`stamps` is only for the cache: a run asks several times, and mostly nothing has changed."""
    with duckdb.connect() as connection, parquet.naming_damage(entries + revision_files):
        connection.execute("CREATE SCHEMA raw")
        for table, paths in ((LEDGER, entries), (TASK_REVISIONS, revision_files)):
            rows = parquet.select_parquet(paths) if paths else parquet.no_rows(table)
            connection.execute(f"CREATE VIEW raw.{table.name} AS {rows}")
        for name in _MODELS:
            connection.execute(f"CREATE VIEW {name} AS {built_in_sql(name)}")
        query = "FROM task_status JOIN raw.task_revisions USING (repo, pipeline, task_id, content_hash)"
        standings = map(Standing._make, connection.execute(f"SELECT {', '.join(Standing._fields)} {query}").fetchall())
        placed = connection.execute("SELECT dataset, task_id, content_hash FROM placements").fetchall()
    revisions = {standing.content_hash: standing for standing in standings}
    placements: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for dataset, task_id, content_hash in placed:
        placements[dataset][task_id] = content_hash
    barred = {each.task_id: each.status_reason or each.status for each in revisions.values() if each.is_barred}
    return Ledger(revisions, barred, dict(placements))


def record_verdict(rows: Rows, task: Task, verdict: Verdict, origin: str) -> None:
    entry = _entry("verdict", task.id, task.content_hash)
    rows.add(LEDGER, [{**entry, **verdict.model_dump(), "origin": origin}])


def record_events(
    home: Home, event: Event, standings: Iterable[Standing], dataset: str | None = None, reason: str | None = None
) -> None:
    """Adds one entry for each of these revisions, and makes it visible."""
    entries: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for each in standings:
        entry = _entry(event, each.task_id, each.content_hash)
        entries[each.repo, each.pipeline].append({**entry, "dataset": dataset, "reason": reason})
    for (repo, pipeline), added in entries.items():
        rows = Rows(home, repo, pipeline)
        rows.add(LEDGER, added)
        rows.flush([LEDGER])


def mark_flaky(rows: Rows, task_id: str, tests: dict[str, str]) -> None:
    """Remembers for the whole repository that these tests gave two results on the same code."""
    found = {"task_id": task_id, "found_at": datetime.now(UTC)}
    rows.add(FLAKY_MARKS, ({**found, "test": test, "outcomes": outcomes} for test, outcomes in tests.items()))


def flaky_tests(home: Home, repo: str) -> list[str]:
    paths = _flushed_files(home, repo, FLAKY_MARKS)[FLAKY_MARKS.name]
    if not paths:
        return []
    with parquet.unchanging(home), parquet.naming_damage(paths), parquet.cursor() as connection:
        found = connection.execute(f"SELECT DISTINCT test FROM ({parquet.select_parquet(paths)}) ORDER BY test")
        return [test for (test,) in found.fetchall()]


def _entry(event: Event, task_id: str, content_hash: str) -> Row:
    return {
        "entry_id": uuid.uuid4().hex,
        "event": event,
        "task_id": task_id,
        "content_hash": content_hash,
        "recorded_at": datetime.now(UTC),
    }


def _flushed_files(home: Home, repo: str, *tables: Table) -> dict[str, list[Path]]:
    """Returns the tables' files, after flushing what a run that was killed left in the spool."""
    for rows in spooling_partitions(home, repo):
        rows.flush(tables)
    return {table.name: stored_files(home, table, repo) for table in tables}
