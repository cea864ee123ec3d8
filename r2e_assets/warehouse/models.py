"""The SQL models: one SELECT a file, with its description and checks in the comment at the top."""

import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import dbt_like_sql
from r2e_assets.errors import UserError
from r2e_assets.home import Home

_CHECK = re.compile(r"(unique|not_null|check \w+): (.+)")


@dataclass(frozen=True)
class Model:
    name: str
    group: str
    sql: str
    description: str
    checks: dict[str, str]  # by name: a query that counts the rows that break it
    models: frozenset[str]  # what it reads
    tables: frozenset[str]


def model_files(home: Home) -> list[Path]:
    return [*sorted(Path(dbt_like_sql.__file__).parent.glob("*/*.sql")), *sorted(home.models.glob("*.sql"))]


def load_models(home: Home) -> list[Model]:
    """Ours and those in R2E_HOME/models, each after those that it reads. A user's file replaces ours of that name."""
    models = {model.name: model for model in map(_read, model_files(home))}
    try:
        order = TopologicalSorter({name: sorted(model.models) for name, model in models.items()}).static_order()
        return [models[name] for name in order if name in models]
    except CycleError as error:
        raise UserError(f"SQL models read each other in a circle: {' -> '.join(error.args[1])}") from None


def _read(path: Path) -> Model:
    import sqlglot  # slow to import, and a run whose views are up to date has no use for it
    from sqlglot import exp

    name, sql = path.stem.lower(), path.read_text("utf-8-sig", errors="replace")
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        raise UserError(f"{path}: a model's file name may hold only letters, digits and underscores")
    try:
        (query,) = (each for each in sqlglot.parse(sql, dialect="duckdb") if isinstance(each, exp.Query))
    except (sqlglot.errors.SqlglotError, ValueError) as error:
        raise UserError(f"{path} must hold one SELECT: {str(error).splitlines()[0]}") from None
    description, checks = [], {}
    for line in re.findall(r"(?m)^-- ?(.*)", re.split(r"(?m)^(?!--|$)", sql)[0]):
        kind, argument = found.groups() if (found := _CHECK.fullmatch(line.strip())) else ("", "")
        if kind == "unique":
            checks[kind] = f'SELECT count(*) - count(DISTINCT ({argument}, 1)) FROM "{name}"'
        elif kind == "not_null":
            checks[kind] = (
                f'SELECT count(*) FROM "{name}" WHERE {" OR ".join(f"{each} IS NULL" for each in argument.split(","))}'
            )
        elif kind:
            checks[kind.removeprefix("check ")] = f'SELECT count(*) FROM "{name}" WHERE NOT ({argument})'
        else:
            description.append(line)
    own = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    read = [(table.db.lower(), table.name.lower()) for table in query.find_all(exp.Table) if table.name]
    return Model(
        name=name,
        group=path.parent.name,
        sql=sql,
        description=" ".join(description).strip(),
        checks=checks,
        models=frozenset(table for schema, table in read if not schema and table not in own),
        tables=frozenset(table for schema, table in read if schema == "raw"),
    )
