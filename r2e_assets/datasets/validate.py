"""Finds what is wrong with a task or a dataset, without running anything."""

from collections.abc import Collection
from pathlib import Path

from r2e_assets.core.errors import UserError
from r2e_assets.datasets.manifest import MANIFEST, Entry, LostManifest, Manifest
from r2e_assets.tasks.read import Task, task_folders
from r2e_assets.tasks.validate import defects_of


def validate(folder: Path, only: Collection[str] | None = None) -> dict[str, list[str]]:
    """Returns each task's defects, by folder name. A manifest that is lost is listed under its own name."""
    folders = [*task_folders(folder), *(path.parent for path in folder.glob("tasks-[0-9]*/*/task.toml"))]
    found: dict[str, list[str]] = {}
    try:
        manifest = Manifest.read(folder)
    except LostManifest as lost:
        manifest, found[MANIFEST] = None, [f"bad manifest: {lost}"]
    listed = {entry.id: entry for entry in manifest.tasks} if manifest else {}
    found |= {name: [f"missing folder, which {MANIFEST} lists"] for name in (listed if only is None else only)}
    for each in folders:
        if only is None or each.name in only:
            name = each.name or each.resolve().name
            found[name] = _defects(each, listed.get(name), is_in_dataset=manifest is not None)
    if not found:
        raise UserError(f"{folder} holds no tasks")
    return found


def _defects(folder: Path, entry: Entry | None, is_in_dataset: bool) -> list[str]:
    try:
        task = Task.read(folder)
    except UserError as error:
        return [str(error) if (folder / "task.toml").exists() else "missing file: task.toml"]
    defects = list(defects_of(task))
    if is_in_dataset and not (entry and entry.verdict.passed):
        defects.append(f"not verified: {MANIFEST} has no passing verdict for it")
    elif entry and (entry.content_hash != task.content_hash or not task.is_ours):
        defects.append(f"hash mismatch: {MANIFEST} has the verdict of another revision")
    return defects
