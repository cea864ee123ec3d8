"""Materializes assets in this process, in the instance that `r2e ui` shows."""

import os
import sqlite3
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import dagster as dg

from r2e_assets.defs.assets import TASK_ASSETS, oracle_gate
from r2e_assets.defs.partitions import REPOS, partition_key
from r2e_assets.defs.resources import BUDGET_TAG, RESOURCES
from r2e_assets.errors import UserError
from r2e_assets.home import Home, is_locked, locked, write_atomic
from r2e_assets.models import Settings
from r2e_assets.stages.partition import Progress

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._tags = {BUDGET_TAG: uuid.uuid4().hex[:12]}
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        # Several processes that open a new instance at once trip over its migrations.
        with home.lock("dagster"):
            if not (home.dagster / "dagster.yaml").exists():
                write_atomic(home.dagster / "dagster.yaml", Path(__file__).with_name("dagster.yaml").read_bytes())
            self.instance = dg.DagsterInstance.from_config(str(home.dagster))
        self.end_dead_runs()

    def generate(self, repo: str, pipeline: str, settings: Settings, progress: Progress) -> None:
        """Raises what a stage raised. Two runs in one process at once would deadlock in Dagster's logging."""
        with self.home.lock("dagster"):
            self.instance.add_dynamic_partitions(REPOS, [repo])
        job = _job("generate", [*TASK_ASSETS, oracle_gate], {**RESOURCES, "progress": progress})
        config = {"ops": {"raw_prs": {"config": settings.model_dump()}}}
        try:
            self._execute(job, config, partition_key(repo, pipeline))
        except dg.DagsterError as error:
            if type(error).__name__ != "DagsterAssetCheckFailedError":
                raise
            raise UserError("the oracle gate stopped this partition: nothing was published") from None

    def refresh_warehouse(self) -> None:
        from r2e_assets.defs.sql_assets import sql_assets

        self._execute(_job("refresh_warehouse", [sql_assets(self.home)], {}), {}, None)

    def end_dead_runs(self) -> None:
        with self.home.lock("dagster"):
            for marker in self.home.live_runs.glob("*"):
                if not is_locked(marker):
                    self._end(marker.name, "Its process was stopped. A new run goes on from where it was.")

    def _execute(self, job: dg.JobDefinition, config: dict[str, Any], partition: str | None) -> None:
        run_id = str(uuid.uuid4())
        marker = self.home.live_runs / run_id
        with ExitStack() as alive:
            with self.home.lock("dagster"):  # or a sweep could find the marker before it is locked
                alive.enter_context(locked(marker))
            # Dagster connects anew for each event, and SQLite checkpoints whenever the last connection closes.
            for name in ("runs.db", "runs/index.db"):
                if (path := self.home.dagster / "history" / name).exists():
                    alive.enter_context(closing(sqlite3.connect(path))).execute("PRAGMA schema_version")
            try:
                job.execute_in_process({**config, **_QUIET}, self.instance, partition, run_id=run_id, tags=self._tags)
            finally:
                self._end(run_id, "It ended without saying so.")

    def _end(self, run_id: str, why: str) -> None:
        run = self.instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            self.instance.report_run_failed(run, why)
        (self.home.live_runs / run_id).unlink(missing_ok=True)


def _job(name: str, assets: list[dg.AssetsDefinition], resources: dict[str, Any]) -> dg.JobDefinition:
    """The job of that name in `definitions`, without the cost of loading the others."""
    return dg.Definitions(assets, jobs=[dg.define_asset_job(name, assets)], resources=resources).resolve_job_def(name)
