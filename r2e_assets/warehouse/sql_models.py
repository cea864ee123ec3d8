"""The SQL models: one SELECT a file, with its description and checks in the comment at the top."""

import re
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import dbt_like_sql
from r2e_assets.core.home import Home
from r2e_assets.core.stage_records import STAGES

_BUILT_IN = Path(dbt_like_sql.__file__).parent
_CHECK = re.compile(r"(unique|not_null|check [^\s:]+): (.+)")
_NAME = re.compile(r"[a-z_][a-z0-9_]*")


@dataclass(frozen=True)
class SqlModel:
    path: Path
    sql: str = ""
    description: str = ""
    checks: dict[str, str] = field(default_factory=dict)  # by name: a query that counts the rows that break it
    models: frozenset[str] = frozenset()  # the models that it reads
    tables: frozenset[str] = frozenset()  # the stored tables that it reads
    problem: str = ""  # why its view cannot be made, if the file alone shows that

    @property
    def name(self) -> str:
        return self.path.stem.lower()

    @property
    def group(self) -> str:
        return self.path.parent.name

    @property
    def has_usable_name(self) -> bool:
        return bool(_NAME.fullmatch(self.name)) and self.name not in STAGES


def built_in_sql(name: str) -> str:
    return next(_BUILT_IN.glob(f"*/{name}.sql")).read_text("utf-8")


def model_files(home: Home) -> list[Path]:
    own = (path for path in home.models.glob("*.sql") if path.is_file() and not path.name.startswith("."))
    return [*sorted(_BUILT_IN.glob("*/*.sql")), *sorted(own)]


def load_models(home: Home) -> list[SqlModel]:
    """Returns ours and those in R2E_HOME/models, each after those that it reads. A user's file replaces ours.

    A bad file raises nothing: its model has a `problem`, and no other model is the worse for it unless it reads that.
    """
    models = {model.name: model for model in map(_read, model_files(home))}
    while True:
        try:
            order = TopologicalSorter({name: sorted(model.models) for name, model in models.items()}).static_order()
            return [models[name] for name in order if name in models]
        except CycleError as error:
            problem = f"SQL models read each other in a circle: {' -> '.join(error.args[1])}"
            for name in error.args[1]:
                models[name] = replace(models[name], models=frozenset(), problem=problem)


def _read(path: Path) -> SqlModel:
    import sqlglot  # slow to import, and a run whose views are up to date has no use for it
    from sqlglot import exp

    model = SqlModel(path, path.read_text("utf-8-sig", errors="replace"))
    if not model.has_usable_name:
        return replace(
            model, problem="its name must be of letters, digits and underscores, and not that of a task asset"
        )
    try:
        queries = [
            each for each in sqlglot.parse(model.sql, dialect="duckdb") if each and not isinstance(each, exp.Semicolon)
        ]
    except sqlglot.errors.SqlglotError as error:
        return replace(model, problem=f"it must hold one SELECT: {str(error).splitlines()[0]}")
    if len(queries) != 1 or not isinstance(query := queries[0], exp.Query):
        return replace(model, problem="it must hold one SELECT")
    own = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    read = [(table.db.lower(), table.name.lower()) for table in query.find_all(exp.Table) if table.name]
    description, checks = _read_header(model)
    return replace(
        model,
        description=description,
        checks=checks,
        models=frozenset(table for schema, table in read if schema in ("", "main") and table not in own),
        tables=frozenset(table for schema, table in read if schema == "raw"),
    )


def _read_header(model: SqlModel) -> tuple[str, dict[str, str]]:
    description, checks = [], {}
    count = f'SELECT count(*) FROM "{model.name}"'
    for line in re.findall(r"(?m)^-- ?(.*)", re.split(r"(?m)^(?!--|$)", model.sql)[0]):
        kind, argument = found.groups() if (found := _CHECK.fullmatch(line.strip())) else ("", "")
        if kind == "unique":
            checks[kind] = f'SELECT count(*) - count(DISTINCT ({argument}, 1)) FROM "{model.name}"'
        elif kind == "not_null":
            checks[kind] = f"{count} WHERE {' OR '.join(f'{column} IS NULL' for column in argument.split(','))}"
        elif kind:
            name = re.sub(r"\W", "_", kind.removeprefix("check "), flags=re.ASCII)  # as Dagster needs it
            checks[name] = f"{count} WHERE NOT ({argument})"
        else:
            description.append(line)
    return " ".join(description).strip(), checks
