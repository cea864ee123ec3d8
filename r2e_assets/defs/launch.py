"""Materializes assets in this process, in the instance that `r2e ui` shows."""

import os
import sqlite3
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import dagster as dg

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.defs.assets import TASK_ASSETS, oracle_gate
from r2e_assets.defs.liveness import alive, end_dead_runs
from r2e_assets.defs.partitions import REPOS, partition_key
from r2e_assets.defs.resources import BUDGET_TAG, resources
from r2e_assets.stages.partition import Listener

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._tags = {BUDGET_TAG: uuid.uuid4().hex[:12], "dagster/max_retries": "0"}
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        # Several processes that open a new instance at once trip over its migrations.
        with home.lock("dagster"):
            if not (home.dagster / "dagster.yaml").exists():
                write_atomic(home.dagster / "dagster.yaml", Path(__file__).with_name("dagster.yaml").read_bytes())
            self.instance = dg.DagsterInstance.from_config(str(home.dagster))
        end_dead_runs(home, self.instance)

    def generate(self, repo: str, pipeline: str, settings: Settings, listener: Listener) -> None:
        """Raises what a stage raised. Two runs in one process at once would deadlock in Dagster's logging."""
        with self.home.lock("dagster"):
            self.instance.add_dynamic_partitions(REPOS, [repo])
        job = _job("generate", [*TASK_ASSETS, oracle_gate], resources(listener))
        config = {"ops": {"raw_prs": {"config": settings.model_dump()}}}
        try:
            self._execute(job, config, partition_key(repo, pipeline))
        except dg.DagsterError as error:
            if type(error).__name__ != "DagsterAssetCheckFailedError":
                raise
            raise UserError("the oracle gate stopped this partition: nothing was published") from None

    def refresh_warehouse(self) -> list[str]:
        """Makes and checks the SQL models. Returns a line for each one that failed."""
        from r2e_assets.defs.sql_assets import sql_assets

        try:
            self._execute(_job("refresh_warehouse", [sql_assets(self.home)], {}), {}, None)
        except dg.Failure as failure:
            return str(failure.description).splitlines()
        return []

    def _execute(self, job: dg.JobDefinition, config: dict[str, Any], partition: str | None) -> None:
        run_id = str(uuid.uuid4())
        with alive(self.home, run_id), ExitStack() as held:
            # Dagster connects anew for each event, and SQLite checkpoints whenever the last connection closes.
            for name in ("runs.db", "runs/index.db"):
                if (path := self.home.dagster / "history" / name).exists():
                    held.enter_context(closing(sqlite3.connect(path))).execute("PRAGMA schema_version")
            job.execute_in_process({**config, **_QUIET}, self.instance, partition, run_id=run_id, tags=self._tags)


def _job(name: str, assets: list[dg.AssetsDefinition], given: dict[str, object]) -> dg.JobDefinition:
    """Returns the job of that name in `definitions`, without the cost of loading the others."""
    return dg.Definitions(assets, jobs=[dg.define_asset_job(name, assets)], resources=given).resolve_job_def(name)
