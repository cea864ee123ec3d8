"""Writes and reads Parquet files, and names the ones that are damaged."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
from pydantic_core import to_json

from r2e_assets.core.errors import Damaged, Fault
from r2e_assets.core.files import locked, move_durably
from r2e_assets.core.home import Home
from r2e_assets.warehouse.tables import Table

Row = Mapping[str, Any]
_LOCK = "locks/parquet"
_MAGIC = b"PAR1"  # a Parquet file ends with this
_REMEDY = "restore it from a backup, or move it out of R2E_HOME to go on without its rows"


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def glob_of(path: Path) -> str:
    """Escapes a path, since DuckDB takes each as a pattern."""
    return "".join(f"[{each}]" if each in "*?[" else each for each in str(path))


def no_rows(table: Table) -> str:
    return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in table.columns.items())} LIMIT 0"


def select_parquet(paths: Sequence[Path]) -> str:
    return f"SELECT * FROM read_parquet({_listed(paths)}, hive_partitioning = false)"


def select_json(table: Table, paths: Sequence[Path]) -> str:
    columns = ", ".join(f"{name}: {literal(kind)}" for name, kind in table.columns.items())
    return f"SELECT * FROM read_ndjson({_listed(paths)}, columns = {{{columns}}}, hive_partitioning = false)"


def json_lines(rows: Iterable[Row]) -> bytes:
    return b"".join(to_json(row, inf_nan_mode="null") + b"\n" for row in rows)


def cursor() -> duckdb.DuckDBPyConnection:
    """Returns a connection of the caller's own, to a database in memory that the process shares."""
    return _connection(os.getpid()).cursor()  # a fork cannot use its parent's


def write_parquet(home: Home, query: str, path: Path, connection: duckdb.DuckDBPyConnection | None = None) -> None:
    """Writes the file whole and then renames it, so no reader sees a part of it."""
    with home.scratch() as scratch:
        try:
            (connection or cursor()).execute(f"COPY ({query}) TO {literal(scratch / 'rows')} (FORMAT parquet)")
        except duckdb.IOException as error:
            raise Fault(f"cannot write to the warehouse: {error}") from None
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(home.root / _LOCK):
            move_durably(scratch / "rows", path)


def unchanging(home: Home) -> AbstractContextManager[None]:
    """Keeps every file from being replaced. DuckDB opens one several times in a query, and would mix two versions."""
    return locked(home.root / _LOCK, fcntl.LOCK_SH)


def write_lines(home: Home, table: Table, lines: bytes, path: Path) -> None:
    """Writes rows, given as JSON lines, as a Parquet file."""
    with home.scratch(in_memory=True) as scratch:
        (scratch / "rows.json").write_bytes(lines)
        write_parquet(home, select_json(table, [scratch / "rows.json"]), path)


@contextmanager
def naming_damage(paths: Iterable[Path]) -> Iterator[None]:
    """If reading fails and one of these Parquet or JSON-lines files is damaged, raises Damaged for that file."""
    try:
        yield
    except (duckdb.Error, Fault) as error:
        is_about_data = isinstance(error, duckdb.IOException | duckdb.InvalidInputException | Fault)
        for path in paths:
            if not is_whole(path) or (is_about_data and path.suffix == ".parquet" and str(path) in str(error)):
                raise Damaged(path, _REMEDY) from None
        raise


def is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            if path.suffix == ".parquet":
                file.seek(-len(_MAGIC), os.SEEK_END)
                return file.read() == _MAGIC
            return all(json.loads(line) for line in file)
        except OSError, ValueError:
            return False


def _listed(paths: Sequence[Path]) -> str:
    return f"[{', '.join(literal(glob_of(path)) for path in paths)}]"


@cache
def _connection(process: int) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1})
