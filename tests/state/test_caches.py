"""Work is cached by its real inputs, and sibling tasks share what is equal."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import r2e_assets
from r2e_assets.core.files import read_files, walk_files
from r2e_assets.datasets.validate import validate
from tests.pipelines.test_equivalence_tests import by_function, library
from tests.support.drive import cli, generate, need, shell, sql, trial
from tests.support.repos import Repo, calc_repo

RUNS = "SELECT (SELECT count(*) FROM stg_test_runs) AS runs, (SELECT count(*) FROM trials) AS trials"


def stored_bytes(*folders):
    """A file with several links is counted once."""
    return sum(
        {(each := entry.stat()).st_ino: each.st_size for folder in folders for entry in walk_files(folder)}.values()
    )


def test_a_comment_in_a_client_or_in_curation_reruns_no_test(tmp_path, home):
    for package in ("r2e_assets", "verifier", "dbt_like_sql"):
        shutil.copytree(Path(r2e_assets.__file__).parents[1] / package, tmp_path / "code" / package)
    repos = [str(calc_repo(tmp_path / "calc")), str(library(tmp_path / "library"))]
    command = [sys.executable, "-m", "r2e_assets.cli", "generate", "--repo", *repos, "--sandbox=bubblewrap"]
    command += ["--pipeline", "commit_runtime", "equivalence_tests", "--pipeline-opt=limit=2"]

    def state():
        done = subprocess.run(command, cwd=tmp_path / "code", capture_output=True, text=True, check=True)
        runs = {path: path.stat().st_mtime_ns for path in home.cache.glob("runs/*/*")}
        return "running tests" in done.stderr, sql(RUNS), runs, read_files(home.dataset)

    _, *first = state()
    for name, is_worked_out_again in (("clients/hub.py", False), ("curation/leaks.py", True)):
        with (tmp_path / "code/r2e_assets" / name).open("a") as file:
            file.write("# A comment.\n")
        assert state() == (is_worked_out_again, *first)


def test_a_pr_and_its_commit_share_their_test_runs_and_each_has_them_in_its_lineage(tmp_path, home):
    repo = calc_repo(tmp_path)
    for pipeline in ("commit_runtime", "pr_runtime"):
        generate(repo, pipeline)
    assert len(list(home.cache.glob("runs/*/*"))) == 11
    assert sql("SELECT count(*) AS n FROM stg_test_runs GROUP BY task_id") == [{"n": 13}] * 2


def test_other_test_settings_are_other_runs(tmp_path, home):
    repo = calc_repo(tmp_path)
    counts = []
    for options in ({}, {"max_source_files": 7}, {"p2p": "full"}):
        generate(repo, "commit_runtime", options)
        counts.append(len(list(home.cache.glob("runs/*/*"))))
    assert counts[0] == counts[1] < counts[2]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_tasks_of_nearby_commits_store_a_large_tree_once(tmp_path, home, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    repo, dice = Repo(tmp_path / "large"), random.Random(15)
    data = {f"data/{n}.bin": dice.randbytes(dice.choice([900, 30_000, 300_000])) for n in range(80)}
    repo.commit("Start", {**data, "bad\udce9.txt": "a", "copy.bin": data["data/0.bin"]})
    for number in range(1, 6):
        repo.commit(f"Add another part to the program (#{number})", {f"src/p{number}.py": "a = 1\nb = 2\nc = 3\n"})
    made, tree_bytes = generate(repo, "pr_diff"), sum(map(len, data.values()))
    assert len(made.tasks) == 5 and stored_bytes(home.tasks, made.out) < 1.3 * tree_bytes
    copied = shutil.copytree(made.tasks[-1], tmp_path / "copy")
    assert shell(copied, "git fsck && git rev-parse HEAD^{tree}", sandbox) == repo.git("rev-parse", "HEAD~^{tree}")


@pytest.fixture(scope="module")
def siblings(new_home, tmp_path_factory):
    with new_home():
        return generate(library(tmp_path_factory.mktemp("base") / "calc"), "equivalence_tests")


def test_siblings_differ_in_their_environments_only_by_their_start_patches(siblings):
    one, other = (read_files(task / "environment") for task in siblings.tasks)
    assert {name for name in one if one[name] != other[name]} == {"start/start.patch"}
    assert len({(task / "environment/base.pack").stat().st_ino for task in siblings.tasks}) == 1
    assert sql(
        "SELECT count(DISTINCT base_commit) = 1 AND bool_and(base_commit = head_commit) AS real FROM tasks",
        siblings.home,
    ) == [{"real": True}]


def test_siblings_use_one_build_and_neither_sees_the_others_start(siblings, home):
    (home.cache / "environments").unlink()  # so that only this test's builds are counted
    for name, task in by_function(siblings).items():
        assert shell(task, "grep -B3 NotImplementedError calc.py | grep -o 'def [a-z_]*'") == f"def {name}\n"
    assert len([path for path in home.cache.glob("environments/base-*") if path.is_dir()]) == 1


def test_siblings_share_all_of_dockers_layers_but_their_start(siblings):
    need("docker")
    layers = []
    for task in siblings.tasks:
        build = ["docker", "build", "-q", "--network=host", task / "environment"]
        image = subprocess.check_output(build, env={**os.environ, "DOCKER_BUILDKIT": "0"}, text=True).strip()
        listing = ["docker", "inspect", "--format={{range .RootFS.Layers}}{{.}} {{end}}", image]
        layers.append(subprocess.check_output(listing, text=True).split())
    assert layers[0][:-2] == layers[1][:-2] and layers[0][-1] != layers[1][-1]


def test_editing_a_task_alters_no_other(tmp_path, home):
    made = generate(library(tmp_path / "calc"), "equivalence_tests")
    edited, other = made.tasks
    for path in (path for path in edited.rglob("*") if path.is_file()):
        if path.suffix == ".pack":
            assert not path.stat().st_mode & 0o222
        else:
            path.write_bytes(path.read_bytes() + b"\n")
    assert validate(made.out)[other.name] == []
    cli("select", "--out", tmp_path / "chosen")
    assert list(validate(tmp_path / "chosen").values()) == [[], []]
    generate(tmp_path / "calc", "equivalence_tests")
    assert list(validate(made.out).values()) == [[], []] and len(list(made.out.glob(".r2e-altered/*"))) == 1


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_a_build_that_may_copy_the_source_comes_after_the_start_patch(tmp_path, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    (tmp_path / "override.toml").write_text('install = "base64 -w0 calc.py >/opt/r2e/project/compiled"')
    made = generate(
        library(tmp_path / "calc"), "equivalence_tests", {"limit": 1}, override=str(tmp_path / "override.toml")
    )
    script = """base64 -d /opt/r2e/project/compiled | cmp - calc.py
        git cat-file --batch --batch-all-objects | grep -ac remaining_items"""
    assert shell(made.task, script, sandbox) == "0\n"
    assert trial(made.task, agent="oracle", sandbox=sandbox).reward == 1
