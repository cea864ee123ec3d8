"""Copies a Hub dataset's tasks into a folder, as its direct children. All are read at one commit."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from r2e_assets.clients.hub import Blob, Hub, Snapshot
from r2e_assets.clients.retry import with_retries
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import locked, read_files, remove_tree, write_atomic, write_files
from r2e_assets.core.records import Record
from r2e_assets.core.work import Progress, no_progress
from r2e_assets.datasets.folder import editing, withdrawn_tasks
from r2e_assets.datasets.hub_layout import Stored, stored_tasks
from r2e_assets.datasets.manifest import MANIFEST, Manifest
from r2e_assets.tasks.identity import is_intact

_STAGING = ".r2e-pull"
_DOWNLOADS = 8
_SHARED_BYTES = 64 << 10  # sibling tasks repeat their small files, so each is fetched once
_UNSAFE = re.compile(r"(?i)(^|/)(\.{0,2}|\.git)(/|$)|[\\\0]")


class Pulled(Record):
    commit: str
    tasks: int
    downloaded: int
    verified: bool  # whether they come with r2e's verdicts
    others: int = 0  # tasks that the folder holds and the dataset does not


def pull(name: str, folder: Path, progress: Progress = no_progress) -> Pulled:
    name, _, revision = name.partition("@")
    hub = Hub(name)
    snapshot = with_retries(hub.service, partial(hub.snapshot, revision or None))
    if not snapshot:
        raise UserError(f"{hub.service} has no dataset {name}, or it is private and HF_TOKEN may not read it")
    stored = stored_tasks(snapshot.files)
    for task_id, task in stored.items():
        if task_id.startswith(".r2e") or any(_UNSAFE.search(f"{task_id}/{path}") for path in task.files):
            raise UserError(f"{name} has a file under {task.path!r} whose path is not safe to write")
    source = _Source(hub, snapshot, folder)
    listing = source.read(MANIFEST) if MANIFEST in snapshot.files else b""
    if manifest := Manifest.parse(listing, Path(name, MANIFEST)):
        return _ours(source, manifest, stored, progress)
    stored = {task_id: task for task_id, task in stored.items() if "task.toml" in task.files}
    if not stored:
        raise UserError(f"{name} holds no Harbor tasks under tasks/")
    if any("environment/recipe.json" in task.files for task in stored.values()):
        raise UserError(f"{name} has no readable {MANIFEST}: its first push has not finished")
    return _foreign(source, stored, progress)


class _Source:
    def __init__(self, hub: Hub, snapshot: Snapshot, folder: Path) -> None:
        self.hub, self.snapshot, self.folder, self.downloaded = hub, snapshot, folder, 0
        self._small: dict[Blob, bytes] = {}

    def read(self, path: str) -> bytes:
        blob = self.snapshot.files[path]
        if (data := self._small.get(blob)) is None:
            data = with_retries(self.hub.service, partial(self.hub.read, self.snapshot, path))
        if blob.checksum and blob.size <= _SHARED_BYTES:
            self._small[blob] = data
        return data

    @contextmanager
    def staged(self, task: Stored) -> Iterator[Path]:
        """Downloads a task to a folder two levels down, where Harbor does not look."""
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            contents = list(pool.map(self.read, (f"{task.path}/{path}" for path in task.files)))
        remove_tree(self.folder / _STAGING)
        try:
            write_files(self.folder / _STAGING / "task", dict(zip(task.files, contents, strict=True)))
            yield self.folder / _STAGING / "task"
        finally:
            remove_tree(self.folder / _STAGING)
        self.downloaded += 1

    def result(self, tasks: int, verified: bool, others: int = 0) -> Pulled:
        commit = self.snapshot.commit
        return Pulled(commit=commit, tasks=tasks, downloaded=self.downloaded, verified=verified, others=others)


def _ours(source: _Source, manifest: Manifest, stored: dict[str, Stored], progress: Progress) -> Pulled:
    with editing(source.folder) as local:
        withdrawn = {task.id for task in withdrawn_tasks(source.folder)}
        wanted = [entry for entry in manifest.tasks if entry.id not in withdrawn]
        for done, entry in enumerate(wanted, 1):
            expected = entry.content_hash
            if is_intact(source.folder / entry.id, expected):
                local.add(source.folder / entry.id, entry)
            elif entry.id not in stored:
                raise UserError(f"{source.hub.name} lacks {entry.id}, which its {MANIFEST} lists")
            else:
                with source.staged(stored[entry.id]) as staged:
                    if not is_intact(staged, expected):
                        raise UserError(f"checksum mismatch: {entry.id} on the Hub is not the task that was verified")
                    local.add(staged, entry)
            progress("pulling", done, len(wanted))
        return source.result(len(wanted), True, len(local.entries) - len(wanted))


def _foreign(source: _Source, stored: dict[str, Stored], progress: Progress) -> Pulled:
    """Pulls tasks as repo2rlenv pushes them. Nothing tells its files from the user's, so none is replaced."""
    folder = source.folder
    if Manifest.read(folder):
        raise UserError(f"{folder} holds verified tasks, and {source.hub.name} has no verdicts: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        for done, (task_id, task) in enumerate(stored.items(), 1):
            if (folder / task_id).exists():
                have = read_files(folder / task_id)
                if have.keys() != task.files.keys() or not all(task.files[path].matches(have[path]) for path in have):
                    raise UserError(f"{folder / task_id} differs from the Hub's: move it, or choose another folder")
            else:
                with source.staged(task) as staged:
                    staged.rename(folder / task_id)
            progress("pulling", done, len(stored))
        for name in (MANIFEST, "README.md"):
            if name in source.snapshot.files and not (folder / name).exists():
                write_atomic(folder / name, source.read(name))
    return source.result(len(stored), False)
