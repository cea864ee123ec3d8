"""Each SQL model as an asset, with its checks."""

from collections.abc import Iterator

import dagster as dg

from r2e_assets.files import digest
from r2e_assets.home import Home
from r2e_assets.warehouse import views
from r2e_assets.warehouse.models import load_models
from r2e_assets.warehouse.tables import TABLES


def sql_assets(home: Home) -> dg.AssetsDefinition:
    models = load_models(home)
    specs = [
        dg.AssetSpec(
            model.name,
            deps=sorted({*model.models, *(TABLES[table].made_by for table in model.tables if table in TABLES)}),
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
    def sql_models(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        if not views.refresh_database(home):
            context.log.warning("A shell has warehouse.duckdb open, so its views were left as they are.")
        with views.connect(home) as connection:
            for model in models:
                key = dg.AssetKey(model.name)
                if key in context.selected_asset_keys:
                    described = views.query(connection, f'DESCRIBE "{model.name}"')
                    columns = [dg.TableColumn(row["column_name"], row["column_type"]) for row in described]
                    yield dg.MaterializeResult(
                        asset_key=key, metadata={"dagster/column_schema": dg.TableSchema(columns)}
                    )
                for name, sql in model.checks.items():
                    if dg.AssetCheckKey(key, name) in context.selected_asset_check_keys:
                        (failing,) = views.query(connection, sql)[0].values()
                        yield dg.AssetCheckResult(
                            asset_key=key, check_name=name, passed=not failing, metadata={"failing_rows": failing}
                        )

    return sql_models
