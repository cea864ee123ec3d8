"""One ledger says what stands, and every folder, view and count agrees with it."""

import json
import re
import shutil
import subprocess

import dagster as dg
import pytest

from r2e_assets.core.records import Settings
from r2e_assets.datasets import review
from r2e_assets.datasets.adopt import rows_of
from r2e_assets.datasets.projection import refresh_datasets
from r2e_assets.datasets.reverify import reverify
from r2e_assets.stages import mine
from r2e_assets.stages.partition import Partition
from r2e_assets.tasks import gate
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import record_verdict
from tests.support.drive import R2E, cli, generate, refusal, sql
from tests.support.repos import FIXED, NEW_TESTS, calc_repo, many_prs

LOCAL = ["--pipeline", "pr_diff", "--sandbox", "bubblewrap", "--network", "offline"]
FIRST, SECOND = "local__many-pr_diff-1", "local__many-pr_diff-2"
COIN = "import os, pytest\n@pytest.mark.parametrize('n', range(40))\ndef test_coin(n): assert %s\n"


def listed(folder):
    names = [entry["id"] for entry in json.loads((folder / "manifest.json").read_text())["tasks"]]
    assert names == sorted(path.parent.name for path in folder.glob("*/task.toml"))
    return names


def withdraw(home, folder):
    """As `reverify` does, when the task's oracle has come to score 0."""
    task = Task.read(folder)
    record_verdict(rows_of(home, task), task, gate.verdict_of("bubblewrap", gate.reward_checks(0, 0)), "reverify")
    return refresh_datasets(home)


def test_a_withdrawn_task_stays_out_under_any_revision_and_in_every_folder(tmp_path, home):
    repo, chosen = many_prs(tmp_path / "many", 2), tmp_path / "chosen"
    generate(repo, "pr_diff", network="open")
    cli("select", "--out", chosen)
    generate(repo, "pr_diff")
    assert len(withdraw(home, home.dataset / FIRST)) == 2
    assert listed(chosen) == listed(home.dataset) == [SECOND]
    for network in ("allowlist", "open", "offline"):
        assert generate(repo, "pr_diff", network=network).skipped == {"withdrawn": 1}
        assert listed(home.dataset) == [SECOND]
    cli("select", "--out", tmp_path / "again")
    assert listed(tmp_path / "again") == [SECOND]
    assert sql(f"SELECT DISTINCT status, is_published FROM tasks WHERE task_id = '{FIRST}'") == [
        {"status": "withdrawn", "is_published": False}
    ]
    findings, elsewhere, _ = reverify(home, home.dataset, "bubblewrap", 1)
    assert ([each.change for each in findings], [move.how for move in elsewhere]) == (
        ["restored", "unchanged"],
        ["restored"],
    )
    assert listed(chosen) == listed(home.dataset) == [FIRST, SECOND]


def test_a_withdrawal_travels_with_its_folder_to_another_home(tmp_path, home, new_home):
    repo, out = many_prs(tmp_path / "many", 2), tmp_path / "out"
    generate(repo, "pr_diff", out=str(out))
    withdraw(home, out / FIRST)
    with new_home():
        generate(repo, "pr_diff", out=str(out), network="open")
        assert listed(out) == [SECOND]


def test_a_rejection_outlasts_reruns_and_can_be_cleared(tmp_path, home):
    repo = many_prs(tmp_path / "many", 2)
    generate(repo, "pr_diff")
    assert (
        f"{FIRST} was withdrawn from {home.dataset} (too easy)" in cli("review", FIRST, "--reject", "too easy").stdout
    )
    assert generate(repo, "pr_diff", network="open").skipped == {"rejected": 1}
    assert [finding.change for finding in reverify(home, home.dataset, "bubblewrap", 1).findings] == ["unchanged"] * 2
    assert listed(home.dataset) == [SECOND]
    cli("review", home.dataset / FIRST, "--clear")
    assert listed(home.dataset) == [FIRST, SECOND]
    assert f"did you mean {FIRST}" in refusal("review", FIRST + "x", "--clear")


def test_a_rejected_task_that_is_a_partitions_only_one_does_not_block_its_gate(tmp_path, home):
    repo = many_prs(tmp_path / "many", 1)
    generate(repo, "pr_diff")
    review.reject(home, FIRST, "too easy")
    assert "every item was dropped" in refusal("generate", "--repo", repo, *LOCAL)


@pytest.fixture
def racy(tmp_path):
    """Its older change shows that test_coin is flaky. In the newer one that test happens to pass."""
    repo = calc_repo(tmp_path / "calc", change={"tests/test_calc.py": NEW_TESTS + COIN % "os.urandom(1)[0] % 2"})
    tests = NEW_TESTS + COIN % "True" + "def test_half(): assert calc.half\n"
    repo.commit("Offer the half of one to callers", {"calc.py": FIXED + "half = 0.5\n", "tests/test_calc.py": tests})
    return repo


def grades_the_coin(folder):
    configs = [json.loads(path.read_text()) for path in folder.glob("*/tests/config.json")]
    return ["test_coin" in str(config["fail_to_pass"] + config["pass_to_pass"]) for config in configs]


def test_a_flaky_test_stays_out_at_any_limit(racy, home, tmp_path):
    generate(racy, "commit_runtime", {"limit": 1})
    assert grades_the_coin(home.dataset) == [True]
    for limit in (2, 1):
        assert generate(racy, "commit_runtime", {"limit": limit}).moves == []
        assert grades_the_coin(home.dataset) == [False, False]
    cli("select", "--out", tmp_path / "chosen", "--where", "p2p_count > 40 OR is_latest")
    assert grades_the_coin(tmp_path / "chosen") == [False, False]
    assert sql("SELECT status_reason FROM tasks WHERE status = 'withdrawn'") == [{"status_reason": "unstable_tests"}]


def test_a_published_task_that_grades_a_test_found_flaky_elsewhere_is_withdrawn_until_it_is_rebuilt(racy, home):
    task = generate(racy, "commit_runtime", {"limit": 1}).task
    assert generate(racy, "pr_runtime").moves == [(task.name, "withdrawn", "unstable_tests")]
    assert "restored" not in [finding.change for finding in reverify(home, home.dataset, "bubblewrap", 2).findings]
    assert generate(racy, "commit_runtime", {"limit": 1}).task == task
    assert grades_the_coin(home.dataset) == [False, False]


def test_a_task_whose_only_evidence_is_flaky_in_another_is_dropped(tmp_path):
    repo = calc_repo(tmp_path, change={"tests/test_calc.py": NEW_TESTS + COIN % "os.urandom(1)[0] % 2"})
    tests = NEW_TESTS + COIN % "calc.half"
    repo.commit("Offer the half of one to callers", {"calc.py": FIXED + "half = 0.5\n", "tests/test_calc.py": tests})
    made = generate(repo, "commit_runtime", {"limit": 2})
    assert (len(made.tasks), made.skipped) == (1, {"unstable_tests": 1})


def test_two_runs_of_one_partition_at_once_each_print_their_own_counts(tmp_path):
    repo = many_prs(tmp_path / "many", 4)
    running = [
        subprocess.Popen(
            [
                *R2E,
                "generate",
                "--repo",
                str(repo),
                *LOCAL,
                "--json",
                f"--pipeline-opt=limit={n}",
                f"--out={tmp_path}/{n}",
            ],
            stdout=subprocess.PIPE,
        )
        for n in (1, 2, 3, 4)
    ]
    results = [json.loads(process.communicate()[0]) for process in running]
    assert [(each["partitions"][0]["examined"], each["verified"], each["published"]) for each in results] == [
        (n, n, n) for n in (1, 2, 3, 4)
    ]


def test_the_funnel_of_a_run_that_stopped_has_only_that_runs_stages(tmp_path, home):
    repo = many_prs(tmp_path / "many", 3)
    generate(repo, "pr_diff")
    stopped = Partition(home, str(repo), "pr_diff", run_id="second")  # it never gets to clean up, as after a kill
    mine.raw_prs(stopped, Settings(sandbox="bubblewrap", options={"limit": 1}))
    mine.filtered_candidates(stopped)
    assert [tuple(row.values()) for row in sql("SELECT position, items FROM funnel")] == [(1, 1), (2, 1)]
    assert sql("SELECT DISTINCT run_id FROM stg_stage_items") == [{"run_id": "second"}]


def test_the_closing_line_the_ui_the_report_and_the_folder_give_one_figure(tmp_path, home):
    repo = many_prs(tmp_path / "many", 3)
    cli("generate", "--repo", repo, *LOCAL)
    repo.commit("Add a longer part to the program (#4)", {"p4.py": "a = 1\nb = 2\nc = 3\nd = 4\n"})
    options = ["--pipeline-opt=limit=2", "--pipeline-opt=min_loc_changed=4", "--network=open"]
    said = cli("generate", "--repo", repo, *LOCAL, *options).stdout
    assert "      1 verified\n     +2 from earlier runs\n      3 published" in said
    with dg.DagsterInstance.from_config(str(home.dagster)) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("published_dataset"))
    page = (home.root / cli("report").stdout.strip()).read_text()
    figures = {
        "closing line": int(re.search(r"(\d+) verified tasks are in", said)[1]),
        "UI": event.asset_materialization.metadata["kept"].value,
        "report": int(re.search(r"<b>(\d+)</b>published tasks", page)[1]),
        "folder": len(listed(home.dataset)),
        "funnel": sql("SELECT sum(items) AS n FROM funnel WHERE position = 6 AND status = 'kept'")[0]["n"],
        "tasks": sql("SELECT count(*) AS n FROM tasks WHERE status = 'verified' AND is_latest")[0]["n"],
    }
    assert figures == dict.fromkeys(figures, 3)


def test_a_dataset_from_elsewhere_can_be_selected_from_once_it_is_reverified(tmp_path, new_home):
    out = generate(many_prs(tmp_path / "many", 2), "pr_diff", out=str(tmp_path / "out")).out
    with new_home():
        cli("reverify", out, "--sandbox", "bubblewrap")
        shutil.rmtree(out)
        cli("select", "--out", tmp_path / "chosen")
        assert cli("validate", tmp_path / "chosen").stdout == "2 of 2 tasks are valid\n"
        assert [row["origin"] for row in sql("SELECT origin FROM stg_verdicts ORDER BY 1")] == ["dataset"] * 2 + [
            "reverify"
        ] * 2


def test_a_task_whose_commit_was_force_pushed_away_is_named_with_the_way_to_remove_it(tmp_path, home):
    repo = many_prs(tmp_path / "many", 2)
    cli("generate", "--repo", repo, *LOCAL)
    assert "no longer has" not in cli("generate", "--repo", repo, *LOCAL, "--pipeline-opt=limit=1").stdout
    repo.git("reset", "-q", "--hard", "HEAD~")
    said = cli("generate", "--repo", repo, *LOCAL).stdout
    (command,) = re.findall(
        rf"{SECOND} comes from commit \w+, which the repository no longer has; .*run: r2e (.*)", said
    )
    cli(*command.split())
    assert listed(home.dataset) == [FIRST]
    assert "no longer has" not in cli("generate", "--repo", repo, *LOCAL).stdout
