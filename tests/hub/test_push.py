import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
import yaml

from r2e_assets.clients.hub import Blob
from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import read_files
from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.datasets import folder as datasets
from r2e_assets.datasets import hub_layout, hub_push
from r2e_assets.datasets.adopt import rows_of
from r2e_assets.storage import open_home
from r2e_assets.tasks import gate
from r2e_assets.tasks.identity import content_hash
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import record_verdict
from r2e_assets.warehouse.rows import record_revision
from tests.support.datasets import repo_with_pulls
from tests.support.drive import R2E, cli, generate, refusal
from tests.support.hub import Dataset, widest_folder

NAME = "acme/tasks"
INDEX = {"manifest.json", "registry.json", "index.parquet", "README.md"}
CALC = [f"local__calc-pr_diff-{number}" for number in (1, 2, 3)]
OTHER = "local__other-pr_diff-1"


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built / "calc", tmp_path / "calc")


def push(folder, home=None, **settings):
    return hub_push.push(home or open_home(), folder, Settings(hub=NAME, **settings))


def listed(hub):
    """The ids in the index, after checking that no commit ever had an index that its tasks belied."""
    ids = []
    for files in hub.datasets[NAME].history:
        if "manifest.json" in files:
            hashes = {
                each["id"]: each["verdict"]["content_hash"] for each in json.loads(files["manifest.json"])["tasks"]
            }
            found = {}
            for task in json.loads(files["registry.json"])[0]["tasks"]:
                prefix = f"{task['path']}/"
                own = {path.removeprefix(prefix): data for path, data in files.items() if path.startswith(prefix)}
                found[task["name"]] = content_hash(own)
            assert found == hashes
            ids = sorted(found)
    return ids


def test_the_index_is_written_last_and_describes_the_tasks(hub, built, folder, tmp_path):
    push(built / "other")
    assert push(folder).total == 4
    dataset = hub.datasets[NAME]
    assert dataset.private and listed(hub) == [*CALC, OTHER]
    assert set(dataset.written[-1]) == INDEX and not INDEX & set(dataset.written[-2])
    card = dataset.files["README.md"].decode()
    table = yaml.safe_load(card.split("---\n")[1])["configs"][0]["data_files"]
    (tmp_path / table).write_bytes(dataset.files[table])
    rows = duckdb.execute(
        "SELECT path, instruction, oracle_reward, nop_reward FROM read_parquet(?)", [str(tmp_path / table)]
    )
    paths = [f"tasks/{name}" for name in listed(hub)]
    assert rows.fetchall() == [(path, dataset.files[f"{path}/instruction.md"].decode(), 1, 0) for path in paths]
    for said in (
        f"r2e pull {NAME}",
        f"visualiser?dataset={NAME}",
        "| `local/calc` | pr_diff | unknown | 3 |",
        "bubblewrap",
    ):
        assert said in card
    assert "--repo" not in card  # the Hub does not serve the partial clone that Harbor would make


def test_only_what_changed_is_uploaded(hub, built, folder):
    push(folder)
    dataset, commits = hub.datasets[NAME], hub.commits
    assert push(folder).uploaded == 0 and hub.commits == commits
    dataset.put({f"tasks/{CALC[0]}/tests/test.sh": None})
    push(folder)
    assert dataset.written[-1] == [f"tasks/{CALC[0]}/tests/test.sh"]
    del dataset.history[-2]
    push(built / "revised")
    assert {path.rpartition("/")[2] for path in dataset.written[-1]} - INDEX == {"task.toml", "docker-compose.yaml"}
    assert listed(hub) == CALC


def test_revisions_spread_over_many_commits_keep_the_index_true(hub, built, folder, monkeypatch):
    monkeypatch.setattr(hub_layout, "COMMIT_BYTES", 1)
    push(folder)
    push(built / "revised")
    assert hub.commits == 7 and listed(hub) == CALC


def test_a_killed_push_is_finished_by_a_rerun(hub, built, folder):
    push(built / "other")
    hub.after_commit = lambda number: process.kill()
    with subprocess.Popen([*R2E, "push", folder, NAME]) as process:
        assert process.wait(120) == -9
    dataset, hub.after_commit = hub.datasets[NAME], lambda number: None
    assert listed(hub) == [OTHER] and f"tasks/{CALC[0]}/task.toml" in dataset.files
    assert "4 tasks are in" in cli("push", folder, NAME).stdout
    assert listed(hub) == [*CALC, OTHER] and set(dataset.written[-1]) == INDEX


def test_an_outage_midway_keeps_the_progress(hub, folder, monkeypatch):
    monkeypatch.setattr(hub_layout, "COMMIT_BYTES", 1)
    hub.before_commit = lambda number: (503, b"") if number > 1 else None
    with pytest.raises(Fault, match="HTTP 503; run this again"):
        push(folder)
    assert listed(hub) == []
    hub.before_commit = lambda number: None
    assert push(folder).uploaded == 2 and listed(hub) == CALC


def test_a_rate_limit_and_a_commit_that_landed_unconfirmed_are_waited_out(hub, folder, waits):
    hub.before_commit = {1: (429, {}, {"ratelimit": '"api";r=0;t=55'})}.get
    hub.after_commit = {2: (504, b"")}.get
    push(folder)
    assert waits[0] == 55 and listed(hub) == CALC and len(hub.datasets[NAME].written) == 2


def test_a_push_from_elsewhere_just_before_our_index_is_not_dropped(hub, built, folder):
    push(built / "other")
    dataset = hub.datasets[NAME]
    theirs, dataset.history[1:] = dataset.files, []
    hub.before_commit = lambda number: dataset.put(theirs) if number == 4 else None
    push(folder)
    assert listed(hub) == [*CALC, OTHER]


def test_two_machines_push_at_once(hub, built, folder, tmp_path):
    homes = [Home(tmp_path / name) for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(push, [folder, built / "other"], homes))
    assert listed(hub) == [*CALC, OTHER]


def test_a_partition_publishes_and_retracts_only_its_own_tasks(hub, tmp_path):
    first, second, unasked = (repo_with_pulls(tmp_path / name, 1) for name in ("first", "second", "unasked"))
    generate(unasked, "pr_diff")
    generate(first, "pr_diff", hub=NAME)
    generate(second, "pr_diff", hub=NAME)
    assert listed(hub) == ["local__first-pr_diff-1", "local__second-pr_diff-1"]
    generate(first, "pr_diff", {"min_loc_changed": 50}, hub=NAME)
    assert listed(hub) == ["local__second-pr_diff-1"] and "first" not in str(list(hub.datasets[NAME].files))


def test_a_withdrawn_task_leaves_the_hub(hub, folder):
    push(folder)
    with datasets.editing(folder) as local:
        local.withdraw(CALC[0])
    assert push(folder).removed == 1 and listed(hub) == CALC[1:]


def test_the_last_task_can_leave_too(hub, built, tmp_path):
    push(folder := shutil.copytree(built / "other", tmp_path / "other"))
    with datasets.editing(folder) as local:
        local.withdraw(OTHER)
    assert push(folder).total == 0 and set(hub.datasets[NAME].files) == {*INDEX, ".gitattributes"}


def test_a_private_source_goes_public_only_with_its_own_consent(hub, folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"public": false', '"public": true'))
    with pytest.raises(UserError, match=r"local/calc.*--publish-private-source"):
        push(folder, public=True)
    assert not hub.datasets
    hub.datasets[NAME] = Dataset(private=False)
    with pytest.raises(UserError, match="--publish-private-source"):
        push(folder)
    assert not hub.commits and not hub.large
    del hub.datasets[NAME]
    assert not push(folder, public=True, publish_private_source=True).private and listed(hub) == CALC


def test_public_does_not_open_a_dataset_that_exists(hub, folder):
    push(folder)
    assert push(folder, public=True).private


@pytest.mark.parametrize("defect", ["hash mismatch", "not verified", "failed the oracle gate", "no manifest.json"])
def test_an_altered_or_unverified_task_stops_the_push(hub, built, folder, home, defect):
    if defect == "hash mismatch":
        (folder / CALC[1] / "tests/test.sh").write_text("echo 1 >/logs/verifier/reward.txt\n")
    elif defect == "not verified":
        shutil.copytree(built / "other" / OTHER, folder / OTHER)
    elif defect == "no manifest.json":
        (folder / "manifest.json").unlink()
    else:
        task = Task.read(folder / CALC[0])
        record_revision(rows_of(home, task), task)
        record_verdict(rows_of(home, task), task, gate.verdict_of("docker", gate.reward_checks(1, 1)), "gate")
    with pytest.raises(UserError, match=defect):
        push(folder)
    assert not hub.requests


@pytest.mark.parametrize("name", ["manifest.json", "registry.json", ".gitignore"])
def test_a_dataset_that_is_not_ours_is_left_alone(hub, folder, name):
    hub.datasets[NAME] = Dataset(private=True)
    hub.datasets[NAME].put({name: b"{}"})
    with pytest.raises(UserError, match=name):
        push(folder)
    assert not hub.commits


def test_a_card_that_someone_else_wrote_stays(hub, folder):
    hub.datasets[NAME] = Dataset(private=True)
    hub.datasets[NAME].put({"README.md": b"Mine.\n"})
    push(folder)
    assert hub.datasets[NAME].files["README.md"] == b"Mine.\n" and listed(hub) == CALC


def test_a_plan_for_10001_tasks_fits_the_limits_and_resumes(built):
    files = dict.fromkeys(read_files(built / "calc" / CALC[0]), b"x")
    ids = [f"task-{number}" for number in range(10_001)]

    def plan(remote):
        places = hub_layout.placed(hub_layout.stored_tasks(remote), ids, remote)
        return list(hub_layout.batches(places, ids, lambda _: files, hub_layout.COMMIT_FILES))

    commits = plan({})
    paths = [path for commit in commits for path in commit.write]
    assert len(set(paths)) == len(ids) * len(files) and widest_folder(paths) == 10_000
    assert max(len(commit.write) for commit in commits) <= 1000 and len(commits) < 1000
    done = {path: Blob(1, "") for commit in commits[:100] for path in commit.write}
    assert plan(done) == commits[100:]


def test_tasks_beyond_a_full_folder_go_to_the_next(hub, folder, monkeypatch, tmp_path):
    monkeypatch.setattr(hub_layout, "FOLDER_ENTRIES", 2)
    push(folder)
    assert listed(hub) == CALC and f"tasks-2/{CALC[2]}/task.toml" in hub.datasets[NAME].files
    cli("pull", NAME, tmp_path / "pulled")
    assert read_files(tmp_path / "pulled") == read_files(folder)


def test_each_mistake_gets_one_line(hub, folder, tmp_path):
    line = refusal("push", folder, NAME, env={"HF_TOKEN": "hf_expired"})
    assert "refused the token" in line and "hf_expired" not in line
    assert "needs a token" in refusal("push", folder, NAME, env={"HF_TOKEN": ""})
    assert "OWNER/NAME" in refusal("push", folder, "tasks")
    assert "has no dataset acme/gone" in refusal("pull", "acme/gone", tmp_path / "new")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert "cannot be reached" in refusal("push", folder, NAME, env=env)
    assert not (tmp_path / "new").exists()
