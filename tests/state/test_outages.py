"""An outage, a time-out or a failed set-up is tried again, and never removes a task."""

import pytest

from r2e_assets.datasets.reverify import reverify
from r2e_assets.git import fetch
from r2e_assets.sandbox.failures import BuildFailed, setup_failure
from tests.support.drive import cli, generate, need, sql
from tests.support.loopback import serving
from tests.support.repos import PYPROJECT, calc_repo, many_prs

LOCAL = ["--sandbox", "bubblewrap", "--network", "offline"]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_reverify_during_an_outage_of_the_git_server_is_an_error_and_the_task_stays(
    tmp_path, home, monkeypatch, sandbox
):
    need(*["docker"] * (sandbox == "docker"))
    repo, trouble = calc_repo(tmp_path), None

    def answer(request):
        if trouble == "drop":
            raise ConnectionAbortedError
        return (trouble, b"") if trouble else repo.answer_as_git_server(request)

    monkeypatch.setattr(fetch, "is_public", lambda source: True)  # so that the image fetches its tree
    with serving(answer) as server:
        task = generate(f"{server.url}/team/calc", "pr_diff").task
        manifest = (home.dataset / "manifest.json").read_bytes()
        for trouble in (503, 429, "drop", 404):
            (finding,) = reverify(home, home.dataset, sandbox, 1).findings
            assert (finding.change, task.exists()) == ("error", True), trouble
        assert (home.dataset / "manifest.json").read_bytes() == manifest
        assert sql("SELECT status FROM tasks") == [{"status": "verified"}]
        trouble = None
        assert [finding.change for finding in reverify(home, home.dataset, sandbox, 1).findings] == ["unchanged"]


@pytest.mark.parametrize("module", ["languages.locks", "sandbox.failures"], ids=["lock", "image"])
def test_a_set_up_step_that_runs_out_of_time_is_tried_again(tmp_path, monkeypatch, module):
    repo = calc_repo(
        tmp_path, {"pyproject.toml": PYPROJECT.replace('"calc"', f'"calc"\ndependencies = ["six>={len(module) / 20}"]')}
    )
    with monkeypatch.context() as patch:
        patch.setattr(f"r2e_assets.{module}.BUILD_TIMEOUT_SEC", 0.001)
        made = generate(repo, "commit_runtime", {"limit": 1})
    assert (made.skipped, made.errors) == ({}, {"a set-up step ran out of time": 1})
    assert generate(repo, "commit_runtime", {"limit": 1}).task


@pytest.mark.parametrize(
    "log, is_outage",
    [
        ("fatal: unable to access 'x': The requested URL returned error: 503", True),
        ("npm error code E429", True),
        ("error: RPC failed; curl 56 Recv failure", True),
        ("ERROR: No matching distribution found for sixx", False),
        ("line 503: syntax error", False),
    ],
)
def test_an_outage_is_told_from_a_broken_set_up(log, is_outage):
    assert isinstance(setup_failure(log), BuildFailed) != is_outage


def test_clean_forgets_a_failed_lock_and_a_broken_environment(tmp_path):
    repo, env = (
        calc_repo(tmp_path / "calc", {"requirements.txt": "six==0.0.1\nsix>1"}),
        {"R2E_HOME": str(tmp_path / "home")},
    )
    (tmp_path / "override.toml").write_text('requirements = ["six==0.0.1"]')
    flags = ["--repo", repo, "--pipeline", "commit_runtime", "--override", tmp_path / "override.toml", *LOCAL]
    assert "-1 broken_environment" in cli("generate", *flags, env=env, status=1).stdout
    cli("clean", env=env)
    assert not [path for path in (tmp_path / "home/cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("toml", ['install = "pip instal six"', 'test = "pytset"'])
def test_an_override_with_a_typo_removes_nothing(tmp_path, toml):
    repo = calc_repo(tmp_path / "calc")
    task = generate(repo, "commit_runtime").task
    (tmp_path / "override.toml").write_text(toml)
    made = generate(repo, "commit_runtime", override=str(tmp_path / "override.toml"))
    assert (made.skipped["broken_environment"], made.tasks, made.moves) == (1, [task], [])
    assert sql("SELECT status, is_published FROM tasks") == [{"status": "verified", "is_published": True}]


def test_a_removal_is_listed_and_can_be_undone(tmp_path, home):
    flags = ["generate", "--repo", many_prs(tmp_path / "many", 2), "--pipeline", "pr_diff", *LOCAL]
    cli(*flags)
    said = cli(*flags, "--pipeline-opt", "min_loc_changed=9", status=1).stdout
    for number in (1, 2):
        assert f"local__many-pr_diff-{number} was removed from {home.dataset} (diff_too_small)" in said
    assert "run again with the earlier options" in said
    assert sql("SELECT DISTINCT status, status_reason FROM tasks") == [
        {"status": "removed", "status_reason": "diff_too_small"}
    ]
    assert "no verified task" in cli("select", "--out", tmp_path / "chosen", status=1).stderr
    assert "2 verified tasks are in" in cli(*flags).stdout
    assert sql("SELECT status, count(*) AS n FROM tasks GROUP BY 1") == [{"status": "verified", "n": 2}]
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 4}]


def test_a_removed_task_from_another_home_is_kept_in_this_one(tmp_path, new_home):
    repo, out = many_prs(tmp_path / "many", 1), str(tmp_path / "out")
    generate(repo, "pr_diff", out=out)
    with new_home() as other:
        assert generate(repo, "pr_diff", {"min_loc_changed": 9}, out=out).tasks == []
        assert len(list(other.tasks.glob("*/local__many-pr_diff-1/task.toml"))) == 1
