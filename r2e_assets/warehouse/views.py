"""DuckDB connections that see the warehouse. The database holds only views, so it can always be made again."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb

from r2e_assets.core import cache
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest
from r2e_assets.core.home import Home
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.sql_models import SqlModel, load_models, model_files
from r2e_assets.warehouse.tables import TABLES


@dataclass(frozen=True)
class Warehouse:
    home: Home
    connection: duckdb.DuckDBPyConnection
    failures: dict[str, str]  # for each model that has no view, a line that names its file and says why

    def query(self, sql: str, parameters: object = None) -> list[dict[str, Any]]:
        try:
            with _reading(self.home):
                result = self.connection.execute(sql, parameters)
                names = [column[0] for column in result.description or []] if result else []
                return [dict(zip(names, row, strict=True)) for row in result.fetchall()] if names else []
        except duckdb.Error as error:
            missing = re.search(r"Table with name (\S+) does not exist", str(error))
            raise UserError(self.failures.get(missing[1].lower() if missing else "") or _first_lines(error)) from None


@contextmanager
def connect(home: Home) -> Iterator[Warehouse]:
    """Opens a database in memory, so that it never waits for an analyst's open shell."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET parquet_metadata_cache = true")  # several views read the same files more than once
        yield Warehouse(home, connection, _create_views(home, connection))


def refresh_database(home: Home) -> bool:
    """Brings warehouse.duckdb's views up to date, as after a move. Returns False while a shell has it open."""
    stamp = home.warehouse / "views.version"
    with home.lock("database"):
        if cache.load(stamp, str) == _version(home):
            return True
        with duckdb.connect() as connection:
            if not _attach(home, connection):
                return False
            _create_views(home, connection)
        cache.store(stamp, _version(home))
    return True


def _version(home: Home) -> str:
    size = home.database.stat().st_size if home.database.exists() else None
    return digest(home.root, size, TABLES, {path.name: path.read_bytes().hex() for path in model_files(home)})


def _attach(home: Home, connection: duckdb.DuckDBPyConnection) -> bool:
    # In a storage version that older DuckDB shells can open too.
    attach = f"ATTACH {parquet.literal(home.database)} AS stored (STORAGE_VERSION 'v1.2.0'); USE stored"
    try:
        connection.execute(attach)
    except duckdb.Error as error:
        if "lock" in str(error).replace(str(home.database), "").lower().split() or not home.database.exists():
            return False
        # It is damaged. It is kept, since an analyst may have made tables of their own in it.
        home.database.rename(home.root / f"warehouse.damaged-{uuid.uuid4().hex[:8]}.duckdb")
        connection.execute(attach)
    return True


def _create_views(home: Home, connection: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """Makes a view of each table and model. Returns the failures by model."""
    connection.execute("CREATE SCHEMA IF NOT EXISTS raw")
    for table in TABLES.values():
        folder = home.warehouse / table.name
        empty = folder / "empty.parquet"  # a view over no files would have no columns
        if not empty.exists() or not parquet.is_whole(empty):
            parquet.write_parquet(home, parquet.no_rows(table), empty)
        files = f"read_parquet({parquet.literal(parquet.glob_of(folder) + '/*.parquet')}, hive_partitioning = false)"
        with _reading(home):
            connection.execute(f"CREATE OR REPLACE VIEW raw.{table.name} AS SELECT * FROM {files}")
    failures: dict[str, str] = {}
    for model in load_models(home):
        with parquet.unchanging(home):
            problem = model.problem or _create_view(connection, model, failures)
        if problem:
            failures[model.name] = f"the SQL model {model.name} ({model.path}) has no view: {problem}"
            if model.has_usable_name:
                connection.execute(f'DROP VIEW IF EXISTS "{model.name}"')
    return failures


def _create_view(connection: duckdb.DuckDBPyConnection, model: SqlModel, failures: dict[str, str]) -> str:
    """Returns why the view cannot be made, or nothing."""
    if failed := sorted(model.models & failures.keys()):
        return f"it reads {failed[0]}, and {failures[failed[0]]}"
    try:
        connection.execute(f'CREATE OR REPLACE VIEW "{model.name}" AS {model.sql}')
    except duckdb.Error as error:
        return _first_lines(error)
    return ""


@contextmanager
def _reading(home: Home) -> Iterator[None]:
    with parquet.unchanging(home), parquet.naming_damage(home.warehouse.glob("*/*.parquet")):
        yield


def _first_lines(error: duckdb.Error) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())
