"""What may enter a dataset, what leaves it, and what is never touched."""

import json
from contextlib import closing

import dagster as dg
import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.datasets.adopt import rows_of
from r2e_assets.datasets.reverify import reverify
from r2e_assets.defs.assets import TASK_ASSETS, oracle_gate
from r2e_assets.defs.partitions import REPOS, partition_key
from r2e_assets.defs.resources import resources
from r2e_assets.sandbox import open_sandbox
from r2e_assets.stages import publish
from r2e_assets.stages.partition import Partition
from r2e_assets.tasks import gate
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import record_verdict
from tests.support.drive import cli, generate, refusal, sql
from tests.support.repos import NEW_TESTS, calc_repo, many_prs


def test_the_gate_blocks_in_dagster_and_again_where_tasks_are_published(tmp_path, home):
    generate(calc_repo(tmp_path / "calc"), "pr_diff", out=str(tmp_path / "out"))
    (tmp_path / "out").rename(tmp_path / "gone")
    (script := next(home.tasks.glob("*/*/tests/test.sh"))).chmod(0o755)
    script.write_text("echo 1 >/logs/verifier/reward.txt")
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions(REPOS, ["local/calc"])
    assets = [*TASK_ASSETS, oracle_gate]
    selection = ["oracle_trial_results", "published_dataset"]
    result = dg.materialize(
        assets,
        instance=instance,
        resources=resources(),
        selection=selection,
        partition_key=partition_key("local/calc", "pr_diff"),
        raise_on_error=False,
    )
    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]
    assert not result.success
    assert not (tmp_path / "out").exists()
    summary = publish.published_dataset(Partition(home, "local/calc", "pr_diff"))
    assert (summary.kept, list((tmp_path / "out").glob("local*"))) == (0, [])
    assert "altered" in next(iter(summary.errors))


def test_a_failed_verdict_cannot_be_published(tmp_path, home):
    task = Task.read(generate(calc_repo(tmp_path / "calc"), "pr_diff").task)
    record_verdict(rows_of(home, task), task, gate.verdict_of("bubblewrap", gate.reward_checks(1, 0.2)), "gate")
    assert "has not passed" in next(iter(publish.published_dataset(Partition(home, "local/calc", "pr_diff")).errors))
    assert not task.folder.exists()


def test_a_task_that_pays_for_doing_nothing_is_rejected(tmp_path):
    made = generate(calc_repo(tmp_path), "commit_runtime")
    config = made.task / "tests/config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "runner": "exit_code", "command": "true"}))
    with closing(open_sandbox("bubblewrap", made.home)) as sandbox:
        assert gate.judge(sandbox, Task.read(made.task), lambda trial: None).reason == "nop_above_zero"


def test_files_that_r2e_did_not_write_are_never_deleted(tmp_path):
    repo, out = calc_repo(tmp_path / "calc"), tmp_path / "out"
    out.mkdir()
    (out / "README.md").write_text("mine")
    (generate(repo, "pr_diff", out=str(out)).task / "notes.txt").write_text("mine too")
    assert generate(repo, "pr_diff", {"min_loc_changed": 99}, out=str(out)).tasks == []
    assert (out / "README.md").read_text() == "mine"
    assert [path.read_text() for path in out.rglob("notes.txt")] == ["mine too"]
    (out / "manifest.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="did not write"):
        generate(repo, "pr_diff", out=str(out))


def test_reverify_withdraws_a_task_that_rots_and_keeps_its_history(tmp_path, home):
    (home.cache / "environments").unlink()  # this test damages one, so it may not be shared
    repo = calc_repo(tmp_path, {"requirements.txt": "six"}, {"tests/test_calc.py": "import six\n" + NEW_TESTS})
    task = generate(repo, "commit_runtime").task
    generate(repo, "pr_diff")
    six = next(home.cache.glob("environments/*/lib/*/site-packages/six.py"))
    six.rename(six.with_suffix(".gone"))
    done = cli("reverify", home.dataset, "--sandbox", "bubblewrap", status=1)
    assert done.stdout == f"{task.name}: withdrawn, oracle_below_one\n1 withdrawn, 1 unchanged\n"
    assert [row["status"] for row in sql("SELECT status FROM tasks ORDER BY pipeline")] == ["withdrawn", "verified"]
    assert not task.exists()
    assert generate(repo, "commit_runtime").tasks == []
    six.with_suffix(".gone").rename(six)
    assert [finding.change for finding in reverify(home, home.dataset, "bubblewrap", 1).findings] == [
        "restored",
        "unchanged",
    ]
    history = sql("SELECT passed FROM stg_verdicts WHERE pipeline = 'commit_runtime' ORDER BY decided_at")
    assert (task.exists(), [row["passed"] for row in history]) == (True, [True, False, True])


def test_choosing_a_dataset(tmp_path):
    for name, count in (("one", 1), ("three", 3), ("five", 5)):
        generate(many_prs(tmp_path / name, count), "pr_diff")
    generate(calc_repo(tmp_path / "calc"), "commit_runtime")

    def chosen(*flags):
        cli("select", "--out", tmp_path / "out", *flags)
        return sorted(path.name.removeprefix("local__").partition("-")[0] for path in (tmp_path / "out").glob("local*"))

    assert chosen("--per-repo", "2", "--where", "pipeline = 'pr_diff' -- only") == [
        "five",
        "five",
        "one",
        "three",
        "three",
    ]
    assert chosen("--total", "8", "--per-repo", "2", "--difficulty", "trivial") == [
        "calc",
        *["five"] * 3,
        "one",
        *["three"] * 3,
    ]
    assert chosen("--strict") == ["calc"]
    assert "no verified task" in refusal("select", "--out", tmp_path / "out", "--difficulty", "large")
    assert "only 10 of the 11" in refusal("select", "--out", tmp_path / "out", "--total", "11")
