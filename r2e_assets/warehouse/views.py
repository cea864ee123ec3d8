"""DuckDB connections that see the warehouse. The database holds only views, so it can always be made again."""

from typing import Any

import duckdb

from r2e_assets.errors import UserError
from r2e_assets.files import digest, write_atomic
from r2e_assets.home import Home
from r2e_assets.warehouse.models import load_models, model_files
from r2e_assets.warehouse.store import glob_of, literal, no_rows, write_parquet
from r2e_assets.warehouse.tables import TABLES


def connect(home: Home) -> duckdb.DuckDBPyConnection:
    """In memory, so that it never waits for an analyst's open shell."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET parquet_metadata_cache = true")  # several views read the same files more than once
    _create(connection, _statements(home))
    return connection


def query(connection: duckdb.DuckDBPyConnection, sql: str, parameters: object = None) -> list[dict[str, Any]]:
    try:
        result = connection.execute(sql, parameters)
        names = [column[0] for column in result.description or []] if result else []
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()] if names else []
    except duckdb.Error as error:
        raise UserError(_first_lines(error)) from None


def refresh_database(home: Home) -> bool:
    """Bring warehouse.duckdb's views up to date, after a move or an upgrade. False while a shell has it open."""
    version = digest(home.root, TABLES, {path.name: path.read_bytes().hex() for path in model_files(home)})
    stamp = home.warehouse / "views.version"
    with home.lock("database"):
        if home.database.exists() and stamp.exists() and stamp.read_text() == version:
            return True
        with duckdb.connect() as connection:
            try:
                # In a storage version that older DuckDB shells can open too.
                connection.execute(f"ATTACH {literal(home.database)} AS stored (STORAGE_VERSION 'v1.2.0'); USE stored")
            except duckdb.IOException:
                return False
            _create(connection, _statements(home))
        write_atomic(stamp, version)
    return True


def _statements(home: Home) -> dict[str, str]:
    statements = {"raw": "CREATE SCHEMA IF NOT EXISTS raw"}
    for table in TABLES.values():
        folder = home.warehouse / table.name
        if not (folder / "empty.parquet").exists():  # a view over no files has no columns
            write_parquet(home, no_rows(table), folder / "empty.parquet")
        files = f"read_parquet({literal(glob_of(folder) + '/*.parquet')}, hive_partitioning = false)"
        statements[f"raw.{table.name}"] = f"CREATE OR REPLACE VIEW raw.{table.name} AS SELECT * FROM {files}"
    for model in load_models(home):
        statements[model.name] = f'CREATE OR REPLACE VIEW "{model.name}" AS {model.sql}'
    return statements


def _create(connection: duckdb.DuckDBPyConnection, statements: dict[str, str]) -> None:
    connection.begin()
    for name, statement in statements.items():
        try:
            connection.execute(statement)
        except duckdb.Error as error:
            raise UserError(f"the view {name} cannot be made: {_first_lines(error)}") from None
    connection.commit()


def _first_lines(error: duckdb.Error) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())
