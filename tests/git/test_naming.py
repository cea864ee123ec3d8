"""A repository keeps its name when it moves, and never takes another's."""

import shutil

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.git.naming import register
from tests.pipelines.test_equivalence_tests import library
from tests.support.drive import cli, generate, refusal, sql
from tests.support.repos import Repo, many_prs

LOCAL = ["--pipeline", "pr_diff", "--sandbox", "bubblewrap", "--network", "offline"]


def unrelated(path):
    repo = Repo(path)
    repo.commit("Begin", {"other.py": ""})
    repo.commit("Add a first part to the other program (#1)", {"q.py": "x = 1\ny = 2\nz = 3\n"})
    return repo


@pytest.mark.parametrize("place", ["other/a", "a"], ids=["elsewhere", "in its place"])
def test_an_unrelated_repository_does_not_take_the_name_of_one_that_moved(tmp_path, home, place):
    first = generate(many_prs(tmp_path / "a", 1), "pr_diff").task
    before = (first / "task.toml").read_bytes()
    (tmp_path / "a").rename(tmp_path / "moved")
    second = generate(unrelated(tmp_path / place), "pr_diff").task
    assert second != first and (first / "task.toml").read_bytes() == before
    assert generate(tmp_path / "moved", "pr_diff").task == first
    (tmp_path / place).rename(tmp_path / "moved too")
    assert generate(tmp_path / "moved too", "pr_diff").task == second
    assert sql("SELECT count(DISTINCT repo) AS repos, count(*) AS tasks FROM tasks") == [{"repos": 2, "tasks": 2}]


def test_a_fork_is_not_taken_for_the_clone_that_moved(tmp_path, home):
    original = register(home, str(many_prs(tmp_path / "a", 2)))
    shutil.rmtree(tmp_path / "a")
    assert register(home, str(many_prs(tmp_path / "fork/a", 1))).name != original.name


def test_name_names_a_repository_from_then_on(tmp_path, home):
    repo, other = many_prs(tmp_path / "x/repo", 1), unrelated(tmp_path / "y/repo")
    cli("generate", "--repo", repo, "--name", "acme/Tools", *LOCAL)
    assert generate(repo, "pr_diff").task.name == "acme__Tools-pr_diff-1"
    assert "already the name of" in refusal("generate", "--repo", other, "--name", "acme/Tools", *LOCAL)
    assert "names one repository" in refusal("generate", "--repo", repo, other, "--name", "a/b", *LOCAL)
    assert [register(home, str(repo), name).name for name in ("acme/new", "")] == ["acme/new"] * 2


@pytest.mark.parametrize("name", ["tools", "a/b/c", "a|b/c", "../a", "a/", "a b/c"])
def test_a_name_that_no_task_could_have_is_refused(tmp_path, home, name):
    with pytest.raises(UserError, match="is not OWNER/NAME"):
        register(home, str(Repo(tmp_path)), name)


def test_equivalence_tasks_are_built_again_after_their_clone_has_moved(tmp_path):
    task = generate(library(tmp_path / "calc"), "equivalence_tests", {"limit": 1}).task
    (tmp_path / "calc").rename(tmp_path / "moved")
    made = generate(tmp_path / "moved", "equivalence_tests", {"limit": 1}, network="open")
    assert (made.errors, made.task) == ({}, task)
