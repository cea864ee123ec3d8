"""Each SQL model as an asset, with its checks. A model that is wrong fails alone."""

from collections.abc import Iterator

import dagster as dg

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest
from r2e_assets.core.home import Home
from r2e_assets.warehouse import views
from r2e_assets.warehouse.sql_models import SqlModel, load_models
from r2e_assets.warehouse.tables import TABLES

Event = dg.MaterializeResult[None] | dg.AssetCheckResult


def sql_assets(home: Home) -> dg.AssetsDefinition:
    models, refused = _fit_for_assets(home, load_models(home))
    names = {model.name for model in models}
    specs = [
        dg.AssetSpec(
            model.name,
            deps=sorted({*model.models & names, *(TABLES[table].made_by for table in model.tables & TABLES.keys())}),
            description=f"{model.description}\n\n```sql\n{model.sql}```",
            group_name=model.group,
            code_version=digest(model.sql)[:12],
            kinds={"duckdb"},
            skippable=True,
        )
        for model in models
    ]
    checks = [
        dg.AssetCheckSpec(name, asset=model.name, description=sql)
        for model in models
        for name, sql in model.checks.items()
    ]

    # One step for all: a view takes milliseconds, and a step of its own many times that.
    @dg.multi_asset(specs=specs, check_specs=checks, can_subset=True)
    def sql_models(context: dg.AssetExecutionContext) -> Iterator[Event]:
        if not views.refresh_database(home):
            context.log.warning("A shell has warehouse.duckdb open, so its views were left as they are.")
        with views.connect(home) as warehouse:
            problems = refused | warehouse.failures
            for model in models:
                if model.name not in warehouse.failures:
                    yield from _events(context, warehouse, model, problems)
        selected = {key.to_user_string() for key in context.selected_asset_keys}
        if lines := [line for name, line in problems.items() if name in selected or name not in names]:
            raise dg.Failure("\n".join(lines))

    return sql_models


def _fit_for_assets(home: Home, models: list[SqlModel]) -> tuple[list[SqlModel], dict[str, str]]:
    """Returns the models that can be assets, and a line for each one that Dagster cannot take by its name.

    Dagster names a check's output MODEL_CHECK, and needs all of a step's outputs to differ.
    """
    taken: set[str] = set()
    refused = {}
    for model in sorted(models, key=lambda model: model.path.parent == home.models):  # ours first
        outputs = {model.name, *(f"{model.name}_{check}" for check in model.checks)}
        if outputs & taken or (model.path.parent == home.models and _is_reserved(model.name)):
            name = min(outputs & taken, default=model.name)
            refused[model.name] = f"the SQL model {model.name} ({model.path}) is no asset: the name {name} is taken"
        else:
            taken |= outputs
    return [model for model in models if model.has_usable_name and model.name not in refused], refused


def _is_reserved(name: str) -> bool:
    try:
        dg.multi_asset(name="trial", specs=[dg.AssetSpec(name)])(lambda: None)
    except dg.DagsterInvalidDefinitionError:
        return True
    return False


def _events(
    context: dg.AssetExecutionContext, warehouse: views.Warehouse, model: SqlModel, problems: dict[str, str]
) -> Iterator[Event]:
    """Yields the model's materialization and checks. A check that cannot be run fails, and is added to `problems`."""
    key = dg.AssetKey(model.name)
    if key in context.selected_asset_keys:
        described = warehouse.query(f'DESCRIBE "{model.name}"')
        columns = [dg.TableColumn(row["column_name"], row["column_type"]) for row in described]
        yield dg.MaterializeResult(asset_key=key, metadata={"dagster/column_schema": dg.TableSchema(columns)})
    for name, sql in model.checks.items():
        if dg.AssetCheckKey(key, name) not in context.selected_asset_check_keys:
            continue
        try:
            (failing,) = warehouse.query(sql)[0].values()
        except UserError as error:
            problems[model.name] = f"the check {name} of the SQL model {model.name} ({model.path}) cannot run: {error}"
            yield dg.AssetCheckResult(asset_key=key, check_name=name, passed=False, metadata={"error": str(error)})
        else:
            metadata = {"failing_rows": failing}
            yield dg.AssetCheckResult(asset_key=key, check_name=name, passed=not failing, metadata=metadata)
