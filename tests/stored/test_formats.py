"""What users stored opens, whole, in every later release.

Each format-N archive is the demo's R2E_HOME as that release wrote it, less caches. format-1-worn is one with a past:
a flaky test, a task with two revisions of which the newer was withdrawn, an equivalence_tests task, and a run that
was killed with its rows still in the spool.
"""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import dagster as dg
import pytest

from r2e_assets.core.files import locked, read_files
from r2e_assets.core.home import FORMAT, Home
from r2e_assets.core.stage_records import STAGES
from r2e_assets.rollouts import Rollout
from r2e_assets.stages import publish
from r2e_assets.stages.partition import Partition, stored_plans
from r2e_assets.storage import open_home
from r2e_assets.warehouse.ingest import ingest
from r2e_assets.warehouse.sql_models import load_models
from tests.support.drive import cli, generate, refusal, sql, trial
from tests.support.repos import OLD_TESTS, calc_repo, many_prs
from tests.warehouse.test_marts import harbor_trial

WITHDRAWN = "local__calc-commit_runtime-8b2693453f9b"
COIN = "import os, pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_coin(n): assert os.urandom(1)[0] % 2\n"
# Ends as a kill would, just before its Nth rename or removal of a file. It prints how many there were in all.
DIES_AT = """
import os, sys
from r2e_assets.storage import format_1, open_home
last, count = int(sys.argv[1]), 0
def hook(event, args):
    global count
    if event in ("os.rename", "os.remove"):
        count += 1
        if count == last:
            os._exit(9)
sys.addaudithook(hook)
open_home()
print(count)
"""


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"format-{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setenv("R2E_HOME", str(unpacked(getattr(request, "param", FORMAT), tmp_path / "stored")))
    return tmp_path / "stored"


def failing_checks(home):
    return [name for model in load_models(home) for name, check in model.checks.items() if any(sql(check)[0].values())]


@pytest.mark.parametrize("stored", range(1, FORMAT + 1), indirect=True)
def test_a_stored_home_and_dataset_open(stored, tmp_path):
    before, home = read_files(stored / "demo"), open_home()
    assert read_files(stored / "demo") == before
    assert sql("SELECT count(*) AS trials, sum(reward) AS paid FROM reward_lineage") == [{"trials": 20, "paid": 10}]
    assert sql("SELECT dataset, count(*) AS n FROM published_tasks GROUP BY 1") == [{"dataset": "demo", "n": 10}]
    assert sql("SELECT count(DISTINCT (pipeline, stage)) AS n FROM funnel") == [{"n": 18}]
    assert not failing_checks(home)
    assert cli("validate", stored / "demo").stdout == "10 of 10 tasks are valid\n"
    assert "10 tasks are in" in cli("select", "--out", stored / "chosen").stdout
    partitions = [Partition(home, plan.partition_repo, plan.pipeline) for plan in stored_plans(home)]
    assert [tuple(each.results.summaries()) for each in partitions] == [STAGES] * 3
    assert [sum(len(each.built(stage)) for each in partitions) for stage in STAGES[3:]] == [10] * 3
    with dg.DagsterInstance.from_config(str(home.dagster)) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("published_dataset"))) == 3
    for name in ("pr_diff-2", "pr_runtime-6"):
        task = stored / "demo" / f"local__textkit-{name}"
        assert trial(task, agent="oracle").reward == 1
        with Rollout(task) as rollout:
            rollout.write("/tmp/gold.patch", (task / "solution/patch.diff").read_bytes())
            rollout.exec("git apply /tmp/gold.patch")
            assert rollout.grade().reward == 1
        harbor_trial(tmp_path / "job", task, 1)
    assert +ingest(home, tmp_path / "job") == {"new": 2}


@pytest.mark.parametrize("stored", ["1-worn"], indirect=True)
def test_a_worn_home_keeps_its_withdrawals_flaky_tests_and_spooled_rows(stored, tmp_path):
    home = open_home()
    statuses = sql("SELECT repo, status, count(*) FROM tasks GROUP BY ALL ORDER BY ALL")
    assert [tuple(row.values()) for row in statuses] == [
        ("local/calc", "withdrawn", 2),
        ("local/library", "verified", 1),
        ("local/many", "verified", 3),
    ]
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 14}]
    assert sql("SELECT max(position) AS last FROM funnel WHERE repo = 'local/many'") == [{"last": 4}]
    assert sql("SELECT bool_and(test LIKE '%test_coin[%') AS coins FROM raw.flaky_marks") == [{"coins": True}]
    assert not failing_checks(home) and not list(home.tasks.glob("*/verdict.json"))

    as_stored = OLD_TESTS + "\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n" + COIN
    calc = calc_repo(tmp_path / "elsewhere", change={"tests/test_calc.py": as_stored})
    assert generate(calc, "commit_runtime", {"limit": 1}).skipped == {"withdrawn": 1}
    assert len(generate(many_prs(tmp_path / "moved", 3), "pr_diff").tasks) == 3
    done = cli("reverify", home.dataset, "--sandbox", "bubblewrap")
    assert done.stdout == "5 unchanged\n"
    (last,) = sql(f"SELECT reason FROM stg_verdicts WHERE task_id = '{WITHDRAWN}' ORDER BY decided_at DESC LIMIT 1")
    assert last["reason"] == "pays_a_cheat"  # its tests are steady again, but it has no decoys
    advice = next(line for line in done.stderr.splitlines() if line.startswith("To rebuild"))
    cli(*shlex.split(advice.partition("r2e ")[2]), "--sandbox", "bubblewrap", "--pipeline-opt", "strength=off")
    assert cli("validate", home.dataset).stdout == "5 of 5 tasks are valid\n"


@pytest.mark.parametrize("stored", ["1-worn"], indirect=True)
def test_the_last_stage_can_run_alone_on_what_the_earlier_release_verified(stored, tmp_path):
    home = open_home()
    shutil.rmtree(home.dataset)
    assert publish.published_dataset(Partition(home, "local/library", "equivalence_tests")).kept == 1


def test_an_upgrade_that_is_killed_anywhere_ends_the_same(tmp_path):
    def upgrade(folder, dies_at=0):
        env = {**os.environ, "R2E_HOME": str(folder)}
        return subprocess.run([sys.executable, "-c", DIES_AT, str(dies_at)], env=env, capture_output=True, text=True)

    def contents(folder):
        views = ("task_status", "stg_verdicts", "trials", "stg_test_runs", "stg_stage_items")
        query = " UNION ALL ".join(f"SELECT {view}::VARCHAR AS row FROM {view}" for view in views)
        query += " UNION ALL SELECT dataset || content_hash FROM placements UNION ALL SELECT test FROM raw.flaky_marks"
        paths = [*folder.glob("partitions/**/*.json"), *folder.glob("sources/*.json")]
        records = {path.relative_to(folder): path.read_bytes() for path in paths}
        return sorted(row["row"] for row in sql(query, Home(folder))), records

    steps = int(upgrade(whole := unpacked("1-worn", tmp_path / "whole")).stdout)
    expected = contents(whole)
    for step in range(1, steps, max(1, steps // 12)):
        folder = unpacked("1-worn", tmp_path / str(step))
        assert upgrade(folder, step).returncode == 9
        upgrade(folder, step // 2 + 1)
        assert upgrade(folder).returncode == 0
        assert contents(folder) == expected, step


@pytest.mark.parametrize("stored", [1], indirect=True)
def test_a_home_that_the_earlier_release_is_working_in_is_left_alone(stored):
    with locked(Home(stored).in_use, fcntl.LOCK_SH):
        assert "an earlier release of r2e is working" in refusal("query", "SELECT 1")
    assert (stored / "format").read_text() == "1\n"


def test_a_newer_format_is_refused(stored):
    manifest = stored / "demo/manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "r2e_format": FORMAT + 1}))
    assert "upgrade r2e" in refusal("validate", stored / "demo")
    (stored / "format").write_text(f"{FORMAT + 1}\n")
    assert "upgrade r2e" in refusal("query", "SELECT 1")
