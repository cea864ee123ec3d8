"""Every mart over 1,000,000 trials in 1,000 partitions, and the ingest of 10,000 Harbor trials."""

import json
import uuid
from argparse import Namespace
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.measure import R2E, command_seconds, generate, seconds, show
from r2e_assets.core.files import read_files
from r2e_assets.storage import open_home
from r2e_assets.tasks.identity import harbor_digest
from r2e_assets.warehouse import views
from r2e_assets.warehouse.parquet import no_rows, write_parquet
from r2e_assets.warehouse.sql_models import load_models
from r2e_assets.warehouse.tables import DIFF_COMPONENTS, TABLES

_TASK = "repo || '-' || i % 50 AS task_id, 'sha256:' || sha256(task_id || pipeline) AS content_hash"
_DIFF = ", ".join(f"CASE WHEN pipeline = 'pr_diff' THEN random() END AS {name}" for name in DIFF_COMPONENTS)
# For each partition: 50 tasks, each with 20 trials and 5 runs of 100 tests.
_ROWS = {
    "trials": (
        1000,
        f"""uuid()::VARCHAR AS trial_id, {_TASK}, 'agent' || i % 2 AS agent, 'model' || i % 3 AS model,
        hash(i, repo) % 1000 / 1000 AS reward, {_DIFF},
        CASE WHEN pipeline <> 'pr_diff' THEN reward > 0.5 END AS resolved,
        resolved AND reward > 0.6 AS command_resolved,
        CASE WHEN resolved AND NOT command_resolved THEN ['test' || i % 7] END AS untracked_failed,
        CASE WHEN pipeline = 'pr_diff' THEN 'ok' END AS judge_status, json_object('reward', reward) AS details""",
    ),
    "task_revisions": (
        50,
        f"{_TASK}, now()::TIMESTAMP AS built_at, repeat(task_id, 40) AS instruction, 9 AS p2p_count",
    ),
    "ledger": (
        100,
        f"""uuid()::VARCHAR AS entry_id, {_TASK}, ['verdict', 'published'][i // 50 + 1] AS event,
        'dataset' AS dataset,
        [{{'name': 'oracle', 'passed': true, 'value': 1::DOUBLE}},
        {{'name': 'nop', 'passed': true, 'value': 0::DOUBLE}}]
        AS checks, now()::TIMESTAMP AS recorded_at""",
    ),
    "stage_items": (
        300,
        "'stage' || i % 6 AS stage, i::VARCHAR AS item, 'skipped' AS status, 'reason' || i % 4 AS reason",
    ),
    "test_runs": (
        250,
        """uuid()::VARCHAR AS test_run_id, repo || '-' || i % 50 AS task_id, 'e' AS environment_version,
        ['before', 'after', 'after', 'oracle', 'nop'][i // 50 + 1] AS phase,
        ['test' || n FOR n IN range(100)] AS passed,
        [{'test': CASE WHEN i < 50 OR i >= 200 THEN 'new' ELSE 'test1' END,
        'outcome': 'failed'} FOR n IN range((i < 51 OR i >= 200)::INT)] AS not_passed""",
    ),
}


def run(args: Namespace, work: Path) -> None:
    _ingest(args, work)
    home = open_home()
    for number in range(1000):
        keys = f"'team/repo{number // 2}' AS repo, '{('pr_diff', 'pr_runtime')[number % 2]}' AS pipeline"
        for name, (count, columns) in _ROWS.items():
            rows = (
                f"({no_rows(TABLES[name])}) UNION ALL BY NAME SELECT {keys}, {columns} FROM range({count}) AS each (i)"
            )
            write_parquet(home, rows, home.warehouse / name / f"{number}.parquet")
    with views.connect(home) as warehouse:
        for model in (model for model in load_models(home) if model.group == "marts"):
            # A summary is fetched whole; a view with a row for each trial or test is filtered to one task.
            one_task = "WHERE task_id = 'team/repo7-7'" * (
                model.name in ("trials", "reward_lineage", "diff_rewards", "reweighted_rewards", "test_outcomes")
            )
            show(
                f"SELECT * FROM {model.name} {one_task}",
                seconds(partial(_fetch, warehouse.connection, f"FROM {model.name} {one_task}"), 3),
            )
        show(
            "mean reweighted reward by weight set",
            seconds(
                partial(
                    _fetch,
                    warehouse.connection,
                    "SELECT weight_set, avg(reweighted_reward) FROM reweighted_rewards GROUP BY 1",
                ),
                3,
            ),
        )
    show("r2e query 'FROM resolution_rates'", command_seconds(R2E, "query", "FROM resolution_rates", times=3))
    show("r2e report", command_seconds(R2E, "report"))


def _fetch(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    connection.execute(sql).fetchall()


def _ingest(args: Namespace, work: Path) -> None:
    tasks = [path for path in Path(generate(args.repo, "pr_diff", 30)["out"]).iterdir() if path.is_dir()]
    digests = [harbor_digest(read_files(task)) for task in tasks]
    for number in range(10_000):
        name = uuid.uuid4().hex
        result = {
            "id": name,
            "trial_name": name,
            "agent_info": {"name": "agent"},
            "verifier_result": {"rewards": {"reward": 0.5}},
        }
        files = {
            "result.json": {**result, "config": dict.fromkeys(map(str, range(150)), "as long as Harbor's own")},
            "lock.json": {"task": {"digest": digests[number % len(digests)]}},
            "verifier/reward-details.json": {"components": dict.fromkeys(DIFF_COMPONENTS, 0.5), "judge_status": "ok"},
            "trial.log": "",
        }
        (work / "job" / name / "verifier").mkdir(parents=True)
        for path, content in files.items():
            (work / "job" / name / path).write_text(json.dumps(content))
    show("r2e ingest, 10,000 trials", command_seconds(R2E, "ingest", work / "job"))
