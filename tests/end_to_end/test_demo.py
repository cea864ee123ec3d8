"""The smoke subset: the sample repository through all six assets, and then through real Harbor."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import dagster as dg
import pytest

from r2e_assets.core.stage_records import STAGES
from tests.support.drive import cli, generate, harbor, harbor_python, need, need_beside_harbor, sql
from tests.support.repos import calc_repo

pytestmark = pytest.mark.xdist_group("demo")


def test_the_demo_verifies_tasks_of_three_pipelines(demo):
    home, result = demo
    assert {each["pipeline"]: each["verified"] for each in result["partitions"]} == {
        "pr_diff": 3,
        "pr_runtime": 3,
        "commit_runtime": 4,
    }
    assert cli("validate", result["out"]).stdout == "10 of 10 tasks are valid\n"
    rewards = sql(
        "SELECT agent, reward, count(*) AS trials FROM trials WHERE origin = 'gate' GROUP BY ALL ORDER BY 1", home
    )
    assert rewards == [{"agent": "nop", "reward": 0, "trials": 10}, {"agent": "oracle", "reward": 1, "trials": 10}]


def test_dagster_has_each_asset_with_its_metadata_and_every_check_passes(demo):
    with dg.DagsterInstance.from_config(str(demo[0].dagster)) as instance:
        assert not instance.telemetry_enabled
        found = {
            name: instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization
            for name in (*STAGES, "trials")
        }
        assert all(
            "pr_diff|local/textkit" in instance.get_materialized_partitions(dg.AssetKey(stage)) for stage in STAGES
        )
        runs = instance.get_runs()
        checks = [
            each.dagster_event.event_specific_data
            for run in runs
            for each in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
    assert all(run.is_success for run in runs)
    assert found["filtered_candidates"].metadata["skip_reasons"].value["release"] == 1
    assert "# " in found["stripped_instructions"].metadata["sample_instruction"].value
    assert "reward" in [column.name for column in found["trials"].metadata["dagster/column_schema"].value.columns]
    assert {"oracle_gate", "reward_in_range", "command_resolved_implies_resolved"} <= {
        check.check_name for check in checks
    }
    assert all(check.passed for check in checks)


def test_real_harbor_agrees_and_its_jobs_join_our_tasks(demo, tmp_path):
    home, result = demo
    names = ["pr_diff-5", "pr_runtime-6"]
    for name in names:
        shutil.copytree(next(Path(result["out"]).glob(f"*{name}")), tmp_path / "tasks" / f"local__textkit-{name}")
    for agent, reward in (("oracle", 1), ("nop", 0)):
        assert list(harbor(tmp_path / "tasks", agent, tmp_path / "jobs").values()) == [reward] * len(names)
    shutil.rmtree(tmp_path / "tasks")  # so that only their content can identify them
    env = {"R2E_HOME": str(home.root)}
    assert json.loads(cli("ingest", tmp_path / "jobs", "--json", env=env).stdout) == {
        "new": 4,
        "known": 0,
        "unfinished": 0,
        "foreign": 0,
    }
    rows = sql("SELECT item, reward, resolved FROM reward_lineage WHERE sandbox = 'docker' ORDER BY 1, 2", home)
    assert [tuple(row.values()) for row in rows] == [("5", 0, None), ("5", 1, None), ("6", 0, False), ("6", 1, True)]


def test_the_demo_s_next_commands_work_where_harbor_is_beside_r2e(demo, tmp_path):
    need_beside_harbor("r2e_assets")
    script = "import sys; from r2e_assets.cli.hints import Path, run_tasks; print(run_tasks(Path(sys.argv[1]))[1])"
    command = subprocess.check_output([harbor_python(), "-c", script, demo[1]["out"]], text=True)
    env = {**os.environ, "R2E_HOME": str(demo[0].root)}
    subprocess.run(command, shell=True, cwd=tmp_path, env=env, check=True, capture_output=True)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/*/result.json")]
    assert [each["verifier_result"]["rewards"]["reward"] for each in results] == [1] * 10


def test_harbor_lint_is_clean(demo):
    need("harbor")
    done = subprocess.run(["harbor", "lint", *Path(demo[1]["out"]).glob("local__*")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("pipeline, verifier", [("pr_diff", "public"), ("commit_runtime", "no-network")])
def test_harbors_own_parser_reads_the_default_network_policy(tmp_path, pipeline, verifier):
    need("harbor")
    task = generate(calc_repo(tmp_path), pipeline, network="allowlist").task
    code = """
import sys
from harbor.models.task.task import Task
config = Task(sys.argv[1]).config
print(*(each.network_mode.value for each in (config.environment, config.agent, config.verifier)),
    *config.agent.allowed_hosts)
"""
    python = harbor_python()
    *modes, hosts = subprocess.run([python, "-c", code, task], capture_output=True, text=True, check=True).stdout.split(
        " ", 3
    )
    assert modes == ["allowlist", "allowlist", verifier]
    assert "api.anthropic.com" in hosts
    assert not [each for each in ("github", "pypi", "huggingface", "*") if each in hosts]
    assert not (task / "environment/docker-compose.yaml").exists()
    assert subprocess.run(["harbor", "lint", task], capture_output=True).returncode == 0
