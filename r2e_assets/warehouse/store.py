"""Adds rows to the warehouse, at a cost that does not grow with what is stored.

A partition's rows of one table are a row of numbered Parquet files, its segments. Only the last one is ever written
again, and only while it is small. New rows wait in a spool of JSON files until they are flushed into it.
"""

import os
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from r2e_assets.core.files import write_atomic
from r2e_assets.core.home import Home
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.parquet import Row, select_json, select_parquet
from r2e_assets.warehouse.tables import TABLES, Table

SEGMENT_BYTES = 256 << 10


class Rows:
    """One partition's rows."""

    def __init__(self, home: Home, repo: str, pipeline: str) -> None:
        self.home, self._keys = home, {"repo": repo, "pipeline": pipeline}
        self.name = f"{_prefix(repo)}{quote(pipeline, safe='')}"
        self.spool = home.warehouse / "spool" / self.name

    def lines(self, rows: Iterable[Row]) -> bytes:
        return parquet.json_lines({**row, **self._keys} for row in rows)

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        """Puts rows safely on disk. `flush` makes them visible: after a kill, the next run's does."""
        if lines := self.lines(rows):
            write_atomic(self.spool / f"{table.name}.{uuid.uuid4().hex}.json", lines)

    def flush(self, tables: Iterable[Table] = TABLES.values()) -> None:
        if not _names_in(self.spool):
            return
        with self.home.lock("rows", self.name):
            waiting = _names_in(self.spool)
            for table in tables:
                self._flush(table, [self.spool / name for name in waiting if name.startswith(f"{table.name}.")])

    def segment(self, table: Table, number: int) -> Path:
        return self.home.warehouse / table.name / f"{self.name}+{number:06}.parquet"

    def claim(self, table: Table, number: int) -> Path:
        """Notes which segment the spooled rows are going to. After a kill, some of them may be there already."""
        path = self.spool / f"{table.name}.{number}.claim"
        write_atomic(path, "")
        return path

    def _flush(self, table: Table, waiting: Sequence[Path]) -> None:
        spooled = [path for path in waiting if path.suffix == ".json"]
        claims = [path for path in waiting if path.suffix == ".claim"]
        if spooled:
            segments = _files(self.home, table, f"{self.name}+")
            claims = claims or [self.claim(table, _open_segment(segments))]
            self._merge(table, spooled, segments, self.segment(table, int(claims[0].suffixes[0][1:])))
        for path in [*spooled, *claims]:
            path.unlink()

    def _merge(self, table: Table, spooled: Sequence[Path], segments: Sequence[Path], target: Path) -> None:
        own = [target] if target in segments else []
        searched = segments if table.has_natural_key else own
        new = f"SELECT DISTINCT ON ({table.key}) * FROM ({select_json(table, spooled)})"
        if searched:
            new += f" ANTI JOIN ({select_parquet(searched)}) USING ({table.key})"
        with parquet.naming_damage([*spooled, *searched]), parquet.cursor() as connection:
            if table.has_natural_key:  # mostly none is new, and then nothing need be written
                if connection.execute(f"CREATE TEMP TABLE new_rows AS {new}").fetchall() == [(0,)]:
                    return
                new = "FROM new_rows"
            query = f"{select_parquet(own)} UNION ALL BY NAME ({new})" if own else new
            parquet.write_parquet(self.home, query, target, connection)


def spooling_partitions(home: Home, repo: str = "") -> list[Rows]:
    """Returns the partitions that have ever had rows waiting, of one repository or of all."""
    names = (name for name in _names_in(home.warehouse / "spool") if not repo or name.startswith(_prefix(repo)))
    return [Rows(home, *map(unquote, name.split("+"))) for name in names if name.count("+") == 1]


def stored_files(home: Home, table: Table, repo: str = "") -> list[Path]:
    """Returns a table's files, for one repository or for all."""
    return _files(home, table, _prefix(repo) if repo else "")


def _prefix(repo: str) -> str:
    return f"{quote(repo, safe='')}+"


def _files(home: Home, table: Table, prefix: str) -> list[Path]:
    folder = home.warehouse / table.name
    return [folder / name for name in _names_in(folder) if name.startswith(prefix) and name.endswith(".parquet")]


def _names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(os.listdir(folder))
    return []


def _open_segment(segments: Sequence[Path]) -> int:
    """Returns the number of the segment that takes new rows."""
    if not segments:
        return 0
    number = int(segments[-1].stem.rpartition("+")[2])
    return number if segments[-1].stat().st_size < SEGMENT_BYTES else number + 1
