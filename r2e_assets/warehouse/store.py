"""Writes rows as Parquet. A file is written whole and then renamed, so readers and other writers never wait."""

import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import duckdb
from pydantic_core import to_json

from r2e_assets.errors import Fault
from r2e_assets.files import write_atomic
from r2e_assets.home import Home
from r2e_assets.warehouse.tables import TABLES, Table

Row = Mapping[str, Any]


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def glob_of(path: Path) -> str:
    """DuckDB takes every path as a pattern."""
    return "".join(f"[{each}]" if each in "*?[" else each for each in str(path))


class Rows:
    """One partition's rows."""

    def __init__(self, home: Home, repo: str, pipeline: str) -> None:
        self.home, self._keys = home, {"repo": repo, "pipeline": pipeline}
        self._name = f"{quote(repo, safe='')}+{quote(pipeline, safe='')}"
        self._spool = home.warehouse / "spool" / self._name

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        """They are safe on disk at once, and `flush` makes them visible: after a kill, the next run's does."""
        if lines := self._lines(rows):
            write_atomic(self._spool / f"{table.name}.{uuid.uuid4().hex}.json", lines)

    def flush(self) -> Counter[str]:
        """Returns how many rows were new, by table."""
        added: Counter[str] = Counter()
        with self.home.lock("rows", self._name):
            for table in TABLES.values():
                if spooled := list(self._spool.glob(f"{table.name}.*.json")):
                    added[table.name] = self._merge(table, spooled)
                    for path in spooled:
                        path.unlink()
        return added

    def replace(self, table: Table, part: str, rows: Iterable[Row]) -> None:
        with self.home.scratch() as scratch:
            (scratch / "rows.json").write_bytes(self._lines(rows))
            write_parquet(self.home, _read_json(table, [scratch / "rows.json"]), self._path(table, f".{part}"))

    def _merge(self, table: Table, spooled: Sequence[Path]) -> int:
        path = self._path(table)
        query = f"SELECT DISTINCT ON ({table.key}) * FROM ({_read_json(table, spooled)})"
        before = 0
        if path.exists():
            stored = f"read_parquet({literal(glob_of(path))}, hive_partitioning = false)"
            before = _connection().cursor().execute(f"SELECT count(*) FROM {stored}").fetchall()[0][0]
            query = f"SELECT * FROM {stored} UNION ALL BY NAME ({query} ANTI JOIN {stored} USING ({table.key}))"
        return write_parquet(self.home, query, path) - before

    def _path(self, table: Table, part: str = "") -> Path:
        return self.home.warehouse / table.name / f"{self._name}{part}.parquet"

    def _lines(self, rows: Iterable[Row]) -> bytes:
        return b"".join(to_json({**row, **self._keys}, inf_nan_mode="null") + b"\n" for row in rows)


def flush_all(home: Home) -> None:
    for folder in home.warehouse.glob("spool/*"):
        repo, _, pipeline = folder.name.partition("+")
        Rows(home, unquote(repo), unquote(pipeline)).flush()


def write_parquet(home: Home, query: str, path: Path) -> int:
    with home.scratch() as scratch:
        try:
            done = _connection().cursor().execute(f"COPY ({query}) TO {literal(scratch / 'rows')} (FORMAT parquet)")
        except duckdb.IOException as error:
            raise Fault(f"cannot write to the warehouse: {error}") from None
        count: int = done.fetchall()[0][0]
        path.parent.mkdir(parents=True, exist_ok=True)
        (scratch / "rows").replace(path)
    return count


def no_rows(table: Table) -> str:
    return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in table.columns.items())} LIMIT 0"


def _read_json(table: Table, paths: Sequence[Path]) -> str:
    columns = ", ".join(f"{name}: {literal(kind)}" for name, kind in table.columns.items())
    files = ", ".join(literal(glob_of(path)) for path in paths)
    return f"SELECT * FROM read_ndjson([{files}], columns = {{{columns}}}, hive_partitioning = false)"


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
