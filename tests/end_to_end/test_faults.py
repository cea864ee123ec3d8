"""Kills, interrupts, full disks and many processes at once lose nothing."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import dagster as dg
import duckdb

from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest, read_files
from r2e_assets.sandbox.bubblewrap import FolderImage
from tests.support.drive import R2E, cli, generate, need, refusal, sql
from tests.support.repos import calc_repo, many_prs


def arguments(repo, *more):
    options = ["--pipeline=pr_diff", "--sandbox=bubblewrap", "--network=offline"]
    return ["generate", "--repo", str(repo), *options, *more]


def processes_of(home):
    """Ours, by the R2E_HOME that they were given."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if (
                int(folder.name) != os.getpid()
                and f"R2E_HOME={home.root}\0".encode() in (folder / "environ").read_bytes()
            ):
                found.append(folder.name)
        except OSError:
            pass
    return found


def stop_at(repo, step, delay, how):
    # A test run that was started in the background would hand down an ignored SIGINT.
    command = ["env", "--default-signal=INT", *R2E, *arguments(repo)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    for line in process.stderr:
        if step in line:
            break
    time.sleep(delay)
    process.send_signal(how)
    errors = process.stderr.read()  # ends only when every worker has ended too
    return process.wait(), errors


def test_a_rerun_after_kills_gives_the_same_tasks_and_leaves_nothing_behind(tmp_path, home, new_home):
    repo, rng = many_prs(tmp_path, 12), random.Random(6)
    for step in ("filtering", "writing instructions", "building tasks", "verifying"):
        stop_at(repo, step, rng.random() * 0.3, signal.SIGKILL)
    cli(*arguments(repo))
    with new_home():
        assert read_files(home.dataset) == read_files(generate(repo, "pr_diff").out)
    assert sql("SELECT count(*) AS n FROM tasks WHERE status = 'verified'") == [{"n": 12}]
    assert sql("SELECT count(*) - count(DISTINCT trial_id) AS doubled FROM trials") == [{"doubled": 0}]
    with dg.DagsterInstance.from_config(str(home.dagster)) as instance:
        assert all(run.is_finished for run in instance.get_runs())
    assert not processes_of(home)
    assert len(list(home.scratch_root.iterdir())) <= 1  # this process's own


def test_a_rerun_removes_the_docker_images_and_containers_of_a_killed_run(tmp_path, home):
    need("docker")
    repo, more = calc_repo(tmp_path), ["--pipeline=commit_runtime", "--sandbox=docker", "--jobs=1"]
    listing = ["docker", "images", "--format={{.Repository}}:{{.Tag}}", f"r2e-task:{digest(home.root)}.*"]
    with subprocess.Popen([*R2E, *arguments(repo, *more)], stderr=subprocess.DEVNULL) as process:
        while not (images := subprocess.check_output(listing).split()):
            assert process.poll() is None
        process.kill()
    unstarted = subprocess.check_output(["docker", "create", "--label=r2e", images[0]]).strip()
    cli(*arguments(repo, *more))
    assert subprocess.check_output(listing) == b""
    assert unstarted not in subprocess.check_output(["docker", "ps", "-aq", "--no-trunc"])


def test_ctrl_c_ends_the_run_with_one_line(tmp_path, home):
    status, errors = stop_at(many_prs(tmp_path, 40), "building tasks", 0.2, signal.SIGINT)
    assert (status, errors) == (130, "r2e: interrupted; run it again to go on from here\n")
    with dg.DagsterInstance.from_config(str(home.dagster)) as instance:
        assert [run.is_finished for run in instance.get_runs()] == [True]


def test_a_fault_of_ours_is_an_error_that_the_next_run_retries(tmp_path, monkeypatch):
    repo = calc_repo(tmp_path)

    def dies(*args):
        raise Fault("the sandbox failed")

    with monkeypatch.context() as patch:
        patch.setattr(FolderImage, "open", dies)
        made = generate(repo, "pr_diff")
    assert (made.tasks, made.skipped, made.errors, sql("FROM trials")) == ([], {}, {"the sandbox failed": 1}, [])
    assert generate(repo, "pr_diff").task


def test_a_full_disk_is_one_clear_line_and_loses_nothing(tmp_path):
    repo, out = many_prs(tmp_path / "repo", 6), tmp_path / "out"
    out.mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "200000", "--tmpfs", str(out)]
    done = subprocess.run([*small, *R2E, *arguments(repo, "--out", str(out))], capture_output=True, text=True)
    assert done.returncode == 1
    assert "No space left on device" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert len(generate(repo, "pr_diff", out=str(out)).tasks) == 6
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 12}]


def test_eight_processes_and_an_open_shell_lose_and_double_no_row(tmp_path, home):
    repos = [many_prs(tmp_path / f"repo{number}", 2) for number in range(6)]
    cli("query", "SELECT 1")
    with duckdb.connect(home.database) as shell:
        shell.execute("CREATE TABLE notes AS SELECT 1 AS mine")
        running = [
            subprocess.Popen([*R2E, *arguments(repo, "--json")], stdout=subprocess.PIPE)
            for repo in [*repos, *repos[:2]]
        ]
        assert [json.loads(process.communicate()[0])["verified"] for process in running] == [2] * 8
        assert [process.returncode for process in running] == [0] * 8
        assert shell.execute("SELECT count(*), count(DISTINCT (task_id, agent)) FROM trials").fetchall() == [(24, 24)]
    assert cli("validate", home.dataset).stdout == "12 of 12 tasks are valid\n"


def test_a_moved_home_still_opens(tmp_path, home):
    repo = calc_repo(tmp_path / "calc")
    generate(repo, "pr_diff")
    cli("query", "SELECT 1")
    moved = home.root.rename(tmp_path / "it's [moved] x=1")
    env = {"R2E_HOME": str(moved)}
    assert json.loads(cli("query", "--json", "SELECT count(*) AS n FROM trials", env=env).stdout) == [{"n": 2}]
    cli(*arguments(repo), env=env)
    with duckdb.connect(moved / "warehouse.duckdb") as shell:
        assert shell.execute("SELECT count(*) FROM trials").fetchall() == [(2,)]


def test_clean_frees_the_caches_and_keeps_tasks_and_history(tmp_path):
    repo, root = calc_repo(tmp_path / "calc"), tmp_path / "home"
    env = {"R2E_HOME": str(root)}
    cli(*arguments(repo), env=env)
    kept = {name: read_files(root / name) for name in ("dataset", "tasks", "warehouse")}
    cli("clean", env=env)
    assert not (root / "cache/mirrors").exists()
    assert {name: read_files(root / name) for name in kept} == kept
    cli(*arguments(repo), env=env)
    assert read_files(root / "dataset") == kept["dataset"]


def test_clean_waits_for_no_one_and_removes_nothing_in_use(home):
    home.new_scratch()
    assert "another r2e is working" in refusal("clean")
