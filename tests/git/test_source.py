"""The ways to name a repository, and what becomes of the user's clone."""

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import read_files, write_files
from r2e_assets.core.records import Recipe
from r2e_assets.git.addresses import parse
from r2e_assets.git.mirror import Mirror
from r2e_assets.git.naming import register
from r2e_assets.sandbox.environment import Environment
from tests.support.drive import generate, need, shell
from tests.support.loopback import serving
from tests.support.repos import Repo, calc_repo


@pytest.mark.parametrize(
    "text",
    [
        " Pallets/Click/",
        "pallets/click.git",
        "github.com/pallets/click",
        "https://www.github.com/pallets/click/pull/1?tab=files#top",
        "HTTP://GitHub.com/pallets/click/tree/main/src",
    ],
)
def test_a_repository_as_people_type_it(text):
    assert parse(text) == parse("pallets/click")


@pytest.mark.parametrize(
    "text, name",
    [
        ("git@github.com:pallets/click.git", "pallets/click"),
        ("https://gitlab.com/group/sub/tool/-/merge_requests/4", "group-sub/tool"),
        ("ssh://git@corp.test:2222/a|b/c d.git", "a-b/c-d"),
    ],
)
def test_every_url_gets_a_name_fit_for_a_partition_key(text, name):
    assert parse(text).name == name


@pytest.mark.parametrize("text", ["", "./absent", "/absent/path", "ext::sh -c id", "--upload-pack=id", "click"])
def test_what_is_no_repository_is_refused(text):
    with pytest.raises(UserError, match="no such repository"):
        parse(text)


def test_two_repositories_of_one_name_stay_apart(tmp_path, home):
    one, other = (register(home, str(Repo(tmp_path / owner / "calc"))) for owner in "ab")
    assert one.name != other.name
    assert register(home, str(tmp_path / "b/calc/.git")) == other


def test_work_tree_bare_url_and_shallow_clone_give_the_same_task_and_are_not_changed(tmp_path, new_home):
    repo = calc_repo(tmp_path / "calc")
    repo.write({"calc.py": "uncommitted"})
    repo.git("clone", "-q", "--bare", ".", "../bare/calc.git")
    repo.git("clone", "-q", "--depth=1", f"file://{repo}", "../shallow/calc")
    before, tasks = read_files(tmp_path), []
    for source in (repo, tmp_path / "bare/calc.git", f"file://{repo}", tmp_path / "shallow/calc"):
        with new_home():
            tasks.append(read_files(generate(source, "pr_diff").task))
    assert all(task == tasks[0] for task in tasks)
    assert read_files(tmp_path) == before


def test_a_shallow_clone_that_cannot_be_deepened_is_refused(tmp_path):
    repo = calc_repo(tmp_path / "calc")
    repo.git("clone", "-q", "--depth=1", f"file://{repo}", "../shallow")
    repo.git("-C", "../shallow", "remote", "remove", "origin")
    with pytest.raises(UserError, match="shallow clone"):
        generate(tmp_path / "shallow", "pr_diff")


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_a_fetched_image_holds_the_base_tree_and_no_trace_of_upstream(tmp_path, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    repo = calc_repo(tmp_path / "calc")
    base = repo.git("rev-parse", "HEAD~").strip()
    with serving(repo.answer_as_git_server) as server:
        environment = Environment.of(Recipe(), Mirror(repo.path / ".git").tree(base), f"{server.url}/calc")
        write_files(tmp_path / "environment", environment.files)
        assert "base.pack" not in environment.files
        seen = shell(
            tmp_path,
            f"git rev-parse HEAD^{{tree}}; grep -rl -e {base} -e {server.url} /workspace /opt/r2e /tmp",
            sandbox,
        )
    assert seen == repo.git("rev-parse", f"{base}^{{tree}}")
