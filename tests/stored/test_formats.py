"""What users stored opens, whole, in every later release. Each archive is the demo's R2E_HOME, less caches."""

import json
import tarfile
from pathlib import Path

import dagster as dg
import pytest

from r2e_assets.home import FORMAT, open_home
from r2e_assets.stages.partition import STAGES, Partition, stored_plans
from r2e_assets.warehouse.models import load_models
from tests.support.drive import cli, refusal, sql, trial


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"format-{getattr(request, 'param', FORMAT)}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("R2E_HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("stored", range(1, FORMAT + 1), indirect=True)
def test_a_stored_home_and_dataset_open(stored):
    home = open_home()
    assert sql("SELECT count(*) AS trials, sum(reward) AS paid FROM reward_lineage") == [{"trials": 20, "paid": 10}]
    assert not [
        name for model in load_models(home) for name, check in model.checks.items() if any(sql(check)[0].values())
    ]
    assert cli("validate", stored / "demo").stdout == "10 of 10 tasks are valid\n"
    assert "10 tasks are in" in cli("select", "--out", stored / "chosen").stdout
    partitions = [Partition(home, plan.partition_repo, plan.pipeline) for plan in stored_plans(home)]
    assert [all(each.items(stage) and each.summary(stage) for stage in STAGES) for each in partitions] == [True] * 3
    with dg.DagsterInstance.from_config(str(home.dagster)) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("published_dataset"))) == 3
    for name in ("pr_diff-2", "pr_runtime-6"):
        assert trial(stored / "demo" / f"local__textkit-{name}", agent="oracle").reward == 1


def test_a_newer_format_is_refused(stored):
    manifest = stored / "demo/manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "r2e_format": FORMAT + 1}))
    assert "upgrade r2e" in refusal("validate", stored / "demo")
    (stored / "format").write_text(f"{FORMAT + 1}\n")
    assert "upgrade r2e" in refusal("query", "SELECT 1")
