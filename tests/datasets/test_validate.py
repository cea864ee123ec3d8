import shutil

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import write_files
from r2e_assets.datasets.validate import validate
from tests.support.datasets import reference_task, repo_with_pulls
from tests.support.drive import cli, generate

TASK = "local__calc-pr_diff-1"


@pytest.fixture(scope="module")
def sound(new_home, tmp_path_factory):
    with new_home():
        return generate(repo_with_pulls(tmp_path_factory.mktemp("src") / "calc", 2), "pr_diff").out


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "dataset")


@pytest.mark.parametrize(
    ("name", "change", "defect"),
    [
        ("tests/test.sh", None, "missing file: tests/test.sh"),
        ("tests/oracle.patch", None, "missing file: tests/oracle.patch"),
        ("task.toml", None, "missing file: task.toml"),
        ("instruction.md", lambda old: b"", "empty file: instruction.md"),
        ("tests/verifier/main.py", lambda old: old + b"\n", "hash mismatch"),
        ("task.toml", lambda old: old.replace(b"1800", b"1"), "hash mismatch"),
        ("task.toml", lambda old: old + b"[", "bad TOML"),
        ("task.toml", lambda old: b"\xff" + old, "bad TOML"),
        ("task.toml", lambda old: old.replace(b"format = 2", b'format = "one"'), "bad task.toml"),
        ("task.toml", lambda old: old.replace(b'name = "local/', b'name = "'), "bad task.toml: [task].name"),
        ("task.toml", lambda old: old.replace(b'"diff_similarity"', b'"test_execution"'), "missing file: tests/config"),
    ],
)
def test_the_defect_is_named_and_the_other_task_is_not_blamed(folder, name, change, defect):
    path = folder / TASK / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    found = validate(folder)
    assert found.pop(TASK)[0].startswith(defect) and list(found.values()) == [[]]


def test_the_manifest_and_the_folders_must_agree(folder):
    (folder / TASK).rename(folder / "renamed")
    found = validate(folder)
    assert found[TASK][0].startswith("missing folder") and found["renamed"][0].startswith("not verified")


def test_a_task_cannot_escape_its_hash_by_passing_for_a_foreign_one(folder):
    config = folder / TASK / "task.toml"
    config.write_text(config.read_text().replace("\nformat = 2", '\nrecipe = "other"'))
    (folder / TASK / "environment/recipe.json").unlink()
    assert validate(folder)[TASK][0].startswith("hash mismatch")


def test_a_clone_of_a_hub_dataset_is_read_from_all_its_task_folders(folder):
    for task, parent in zip(sorted(folder.glob("local__*")), ("tasks", "tasks-2"), strict=True):
        (folder / parent).mkdir()
        task.rename(folder / parent / task.name)
    assert list(validate(folder).values()) == [[], []]


@pytest.mark.parametrize("files", [reference_task(), reference_task(runnable=False), reference_task("pr_runtime")])
def test_the_references_sound_tasks_are_accepted(tmp_path, files):
    write_files(tmp_path / "task", files)
    assert validate(tmp_path) == {"task": []}


@pytest.mark.parametrize(
    ("name", "content", "defect"),
    [
        ("solution/patch.diff", b"other", "hash mismatch"),
        ("tests/f2p.json", None, "missing file: tests/f2p.json"),
        ("environment/Dockerfile", None, "missing file: environment/Dockerfile"),
    ],
)
def test_a_defect_in_a_reference_task_is_named(tmp_path, name, content, defect):
    files = {**reference_task("pr_runtime"), name: content}
    write_files(tmp_path / "task", {path: data for path, data in files.items() if data})
    (found,) = validate(tmp_path)["task"]
    assert found.startswith(defect)


def test_a_folder_without_tasks_is_not_valid(tmp_path):
    with pytest.raises(UserError, match="holds no tasks"):
        validate(tmp_path)


def test_the_command_fails_when_a_task_is_broken(folder):
    assert cli("validate", folder).stdout == "2 of 2 tasks are valid\n"
    (folder / TASK / "solution/solve.sh").unlink()
    assert f"{TASK}: missing file: solution/solve.sh" in cli("validate", folder, status=1).stdout
