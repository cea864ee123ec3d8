import json

import pytest

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import read_files
from r2e_assets.core.records import Settings
from r2e_assets.datasets.hub_pull import pull
from r2e_assets.datasets.hub_push import push
from r2e_assets.datasets.validate import validate
from tests.support.datasets import reference_task
from tests.support.hub import Dataset

NAME = "acme/tasks"
TASK = "local__calc-pr_diff-2"


@pytest.fixture
def pushed(hub, home, built):
    push(home, built / "calc", Settings(hub=NAME))
    return hub.datasets[NAME]


@pytest.fixture
def foreign(hub):
    """As repo2rlenv lays a dataset out."""
    dataset = hub.datasets[NAME] = Dataset(private=False)
    dataset.put({f"tasks/acme__calc-1/{path}": data for path, data in reference_task().items()})
    dataset.put(
        {"manifest.json": json.dumps({"tasks": [{"task_id": "acme__calc-1"}]}).encode(), "README.md": b"Theirs"}
    )
    return dataset


def test_a_revision_gives_what_was_pushed_then_and_a_rerun_fetches_nothing(pushed, home, built, tmp_path):
    first, out = pushed.head, tmp_path / "out"
    push(home, built / "revised", Settings(hub=NAME))
    pull(f"{NAME}@{first}", out)
    assert read_files(out) == read_files(built / "calc")
    assert pull(NAME, out).downloaded == 3 and read_files(out) == read_files(built / "revised")
    assert pull(NAME, out).downloaded == 0 and list(tmp_path.iterdir()) == [out]
    with pytest.raises(UserError, match="no branch, tag or commit named 'v9'"):
        pull(f"{NAME}@v9", out)


@pytest.mark.parametrize("content", [b"echo 1 >/logs/verifier/reward.txt\n", None])
def test_a_task_that_was_changed_on_the_hub_is_refused(pushed, tmp_path, content):
    pushed.put({f"tasks/{TASK}/tests/test.sh": content})
    with pytest.raises(UserError, match=f"checksum mismatch: {TASK}"):
        pull(NAME, tmp_path)
    assert validate(tmp_path) == {"local__calc-pr_diff-1": []}


def test_a_file_that_is_damaged_on_the_way_is_refused(hub, foreign, tmp_path):
    hub.corrupt = "tasks/acme__calc-1/tests/test.sh"
    with pytest.raises(Fault, match="checksum mismatch"):
        pull(NAME, tmp_path)
    assert not read_files(tmp_path)


def test_tasks_that_the_index_does_not_list_are_not_pulled(pushed, tmp_path):
    pushed.put({"tasks/unlisted/task.toml": b""})
    assert pull(NAME, tmp_path).tasks == 3 and not (tmp_path / "unlisted").exists()
    pushed.put({"manifest.json": None})
    with pytest.raises(UserError, match="first push has not finished"):
        pull(NAME, tmp_path / "new")


@pytest.mark.parametrize("path", ["tasks/../task.toml", "tasks/a/../../../out", "tasks/a//out", "tasks/a/.git/config"])
def test_nothing_is_written_outside_the_folder(foreign, tmp_path, path):
    foreign.put({path: b"x", "tasks/a/task.toml": b"x"})
    with pytest.raises(UserError, match="not safe"):
        pull(NAME, tmp_path / "deep/out")
    assert not read_files(tmp_path)


def test_a_public_dataset_of_repo2rlenv_is_read_without_a_token(foreign, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert not pull(NAME, tmp_path).verified
    assert read_files(tmp_path / "acme__calc-1") == reference_task() and validate(tmp_path) == {"acme__calc-1": []}
    assert pull(NAME, tmp_path).downloaded == 0


def test_the_users_files_are_never_lost(hub, foreign, home, built, tmp_path):
    pull(NAME, tmp_path / "a")
    (edited := tmp_path / "a/acme__calc-1/instruction.md").write_text("Mine")
    with pytest.raises(UserError, match="differs"):
        pull(NAME, tmp_path / "a")
    assert edited.read_text() == "Mine"
    push(home, built / "calc", Settings(hub="acme/ours"))
    pull("acme/ours", tmp_path / "b")
    (tmp_path / "b" / TASK / "notes.txt").write_text("Mine")
    pull("acme/ours", tmp_path / "b")
    assert [path.read_text() for path in (tmp_path / "b").glob(".r2e-altered/*/notes.txt")] == ["Mine"]
