"""Finds what is wrong with a task or a dataset, without running anything."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from r2e_assets.errors import UserError
from r2e_assets.home import check_format
from r2e_assets.models import ABSENT, TestConfig, problems
from r2e_assets.tasks.dataset import MANIFEST, Manifest
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task, task_folders

_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
_OURS = (
    "solution/solve.sh",
    "solution/patch.diff",
    "environment/setup.sh",
    "environment/recipe.json",
    "tests/verifier/main.py",
)


def validate(folder: Path) -> dict[str, list[str]]:
    """Each task's defects, by folder name."""
    folders = task_folders(folder)
    manifest = Manifest.read(folder)
    listed = {entry.id: entry for entry in manifest.tasks} if manifest else {}
    found = {name: [f"missing folder, which {MANIFEST} lists"] for name in listed}
    for each in folders:
        try:
            task = Task.read(each)
        except UserError as error:
            found[each.name] = [str(error) if (each / "task.toml").exists() else "missing file: task.toml"]
            continue
        defects = found[each.name] = list(_defects(task))
        entry = listed.get(each.name)
        if manifest and not (entry and entry.verdict.passed):
            defects.append(f"not verified: {MANIFEST} has no passing verdict for it")
        elif entry and entry.verdict.content_hash != task.content_hash:
            defects.append(f"hash mismatch: {MANIFEST} has the verdict of another revision")
    if not found:
        raise UserError(f"{folder} holds no tasks")
    return found


def _defects(task: Task) -> Iterator[str]:
    needed = ["instruction.md", "tests/test.sh"]
    if not task.table("environment").get("docker_image"):
        needed.append("environment/Dockerfile")
    if "task" in task.config and not _NAME.fullmatch(str(task.table("task").get("name"))):
        yield "bad task.toml: [task].name must have the form org/name"
    if task.is_ours:
        check_format(int(task.meta.get("format", 0)), task.folder)
        needed += _OURS
        if "diff_similarity" in task.meta.get("reward_kinds", []):
            needed.append("tests/oracle.patch")
        if "test_execution" in task.meta.get("reward_kinds", []):
            needed.append("tests/config.json")
            try:
                config = TestConfig.model_validate_json((task.folder / "tests/config.json").read_bytes())
                needed += [f"tests/hidden/{path}.txt" for path, mode in config.hidden.items() if mode != ABSENT]
            except FileNotFoundError:
                pass
            except ValidationError as error:
                yield f"bad tests/config.json: {problems(error)}"
    for name in needed:
        if not (task.folder / name).is_file():
            yield f"missing file: {name}"
        elif not name.startswith("tests/hidden/") and not (task.folder / name).stat().st_size:
            yield f"empty file: {name}"
    if task.is_ours and not is_intact(task.folder, task.content_hash):
        yield "hash mismatch: its files are not the ones that content_hash covers"
