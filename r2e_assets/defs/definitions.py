"""What workspace.yaml loads."""

import dagster as dg

from r2e_assets.defs import jobs
from r2e_assets.defs.assets import TASK_ASSETS, oracle_gate
from r2e_assets.defs.resources import resources
from r2e_assets.defs.sql_assets import sql_assets
from r2e_assets.storage import open_home

defs = dg.Definitions(
    assets=[*TASK_ASSETS, sql_assets(open_home())],
    asset_checks=[oracle_gate],
    jobs=[jobs.generate, jobs.help_generate, jobs.refresh_warehouse, jobs.reverify_datasets],
    schedules=[jobs.weekly_reverify],
    sensors=[jobs.new_commits, jobs.dead_runs, jobs.helpers],
    resources=resources(),
    # A process a step costs about twenty times as much; each stage spreads its own items over a pool.
    executor=dg.in_process_executor,
)
