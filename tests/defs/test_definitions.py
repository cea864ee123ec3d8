"""The Dagster layer loads, and its sensor and schedule do what they say."""

from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest
import yaml

from r2e_assets.core.errors import UserError
from r2e_assets.core.stage_records import STAGES
from r2e_assets.defs import jobs
from r2e_assets.defs.launch import Launcher
from r2e_assets.defs.partitions import REPOS, partition_key
from r2e_assets.stages import mine
from r2e_assets.stages.partition import Partition
from tests.support.drive import generate, sql
from tests.support.repos import calc_repo


@pytest.fixture
def defs():
    (entry,) = yaml.safe_load((Path(__file__).parents[2] / "workspace.yaml").read_text())["load_from"]
    return import_module(entry["python_module"]).defs


def test_the_lineage_runs_from_raw_prs_to_the_marts(defs):
    dg.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    parents = {name: [dep.asset_key.to_user_string() for dep in spec.deps] for name, spec in specs.items()}
    assert [parents[stage] for stage in STAGES] == [[], *([stage] for stage in STAGES[:-1])]
    assert (parents["trials"], parents["resolution_rates"]) == (["oracle_trial_results"], ["trials"])
    assert all(spec.description for spec in specs.values())


def test_the_sensor_is_off_and_reruns_a_partition_as_it_was_set(defs, tmp_path, home):
    assert jobs.new_commits.default_status == dg.DefaultSensorStatus.STOPPED
    repo, instance = calc_repo(tmp_path), Launcher(home).instance
    instance.add_dynamic_partitions(REPOS, [str(repo)])
    generate(repo, "pr_diff", {"min_loc_changed": 1})

    def requests():
        return jobs.new_commits.evaluate_tick(
            dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs)
        ).run_requests

    assert requests() == []
    repo.commit("Add one more line to the program (#8)", {"more.py": "a = 1\n"})
    (request,) = requests()
    assert request.partition_key == partition_key(str(repo), "pr_diff")
    assert (
        defs.resolve_job_def("generate").execute_in_process(request.run_config, instance, request.partition_key).success
    )
    assert (sql("SELECT count(*) AS n FROM tasks WHERE status = 'verified'"), requests()) == ([{"n": 2}], [])


def test_the_schedule_reverifies_what_was_published(tmp_path):
    generate(calc_repo(tmp_path), "pr_diff")
    assert jobs.weekly_reverify.job.execute_in_process().success
    assert [row["origin"] for row in sql("SELECT origin FROM stg_verdicts ORDER BY decided_at")] == ["gate", "reverify"]


def test_a_stage_without_its_input_says_what_to_run(tmp_path, home):
    with pytest.raises(UserError, match="materialize raw_prs"):
        mine.filtered_candidates(Partition(home, str(calc_repo(tmp_path)), "pr_diff"))
