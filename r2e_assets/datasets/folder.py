"""A dataset folder: verified tasks as its direct children, beside manifest.json and README.md.

Each task has its own copy of every file that a person might edit. Only the packs of the base tree and of a suite's
ids, which are most of a task's bytes and check themselves, are read-only hard links that sibling tasks share.
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import locked, read_files, remove_tree, write_atomic, write_files
from r2e_assets.core.templating import render
from r2e_assets.datasets.manifest import MANIFEST, OUR_README, README, Entry, LostManifest, Manifest, has_our_readme
from r2e_assets.git.packs import is_pack
from r2e_assets.tasks.identity import has_hash, is_intact
from r2e_assets.tasks.read import Task
from verifier.main import SUITE

# These hold tasks one level down, where Harbor does not look.
_STAGING, SET_ASIDE, WITHDRAWN = ".r2e-staging", ".r2e-altered", ".r2e-withdrawn"


class Dataset:
    """Open it with `editing`."""

    def __init__(self, folder: Path, entries: Iterable[Entry]) -> None:
        self.folder = folder
        self.entries = {entry.id: entry for entry in entries}
        self._packs: dict[bytes, Path] = {}  # by checksum, those that this edit has put in place

    def add(self, source: Path, entry: Entry) -> None:
        """Lists a task, with a copy of `source`. Every way into a dataset passes here, so the gate is enforced here."""
        if not entry.verdict.passed:
            raise UserError(f"{entry.id} has not passed the oracle gate")
        if not is_intact(self.folder / entry.id, entry.content_hash):
            self._copy(source, entry)
        self._discard(self.folder / WITHDRAWN / entry.id)
        self.entries[entry.id] = entry

    def withdraw(self, task_id: str) -> None:
        """Keeps a task out of sight, from where it can come back."""
        self.entries.pop(task_id, None)
        if os.path.lexists(listed := self.folder / task_id):
            self._discard(self.folder / WITHDRAWN / task_id)
            (self.folder / WITHDRAWN).mkdir(exist_ok=True)
            listed.rename(self.folder / WITHDRAWN / task_id)

    def remove(self, task_id: str) -> None:
        self.entries.pop(task_id, None)
        self._discard(self.folder / task_id)

    def forget_missing(self) -> None:
        """Unlists the tasks whose folders someone has deleted."""
        present = set(os.listdir(self.folder))
        self.entries = {name: entry for name, entry in self.entries.items() if name in present}

    def _copy(self, source: Path, entry: Entry) -> None:
        files, staged, target = read_files(source), self.folder / _STAGING / entry.id, self.folder / entry.id
        if not has_hash(files, entry.content_hash):
            raise UserError(f"{source} was altered after it was verified")
        shared = [name for name in files if is_pack(name.removeprefix("environment/")) or name == f"tests/{SUITE}"]
        packs = {name: files.pop(name) for name in shared}
        write_files(staged, files)
        checksums = {name: hashlib.sha256(content).digest() for name, content in packs.items()}
        for name, content in packs.items():
            try:
                os.link(self._packs.get(checksums[name], source / name), staged / name)
            except OSError:  # the source is on another filesystem, or has too many links
                (staged / name).write_bytes(content)
            with suppress(PermissionError):  # a link to another user's file
                (staged / name).chmod(0o444)
        self.remove(entry.id)
        staged.rename(target)
        self._packs |= {checksum: target / name for name, checksum in checksums.items()}

    def _discard(self, task: Path) -> None:
        """Deletes a task's folder. One that holds anything that we did not write is set aside instead."""
        if not os.path.lexists(task):
            return
        try:
            is_ours = not task.is_symlink() and is_intact(task, Task.read(task).content_hash)
        except UserError, OSError:
            is_ours = False
        moved = self.folder / (_STAGING if is_ours else SET_ASIDE) / f"{task.name}.{uuid.uuid4().hex[:8]}"
        moved.parent.mkdir(exist_ok=True)
        task.rename(moved)


def withdrawn_tasks(folder: Path) -> list[Task]:
    """Returns the tasks that the folder keeps out of sight."""
    tasks = []
    for path in sorted(folder.glob(f"{WITHDRAWN}/*")):
        with suppress(UserError, OSError):
            if not (folder / path.name).exists() and (task := Task.read(path)).is_ours:
                tasks.append(task)
    return tasks


def check_target(folder: Path) -> Manifest:
    """Refuses a folder that cannot be published to, and returns its manifest."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    manifest = Manifest.read(folder)
    if not manifest and (folder / MANIFEST).exists():
        raise UserError(f"{folder} holds a {MANIFEST} that r2e did not write: choose another folder")
    return manifest or Manifest()


@contextmanager
def editing(folder: Path, recover: Callable[[], Iterable[Entry]] | None = None) -> Iterator[Dataset]:
    """Locks the folder, since several processes may publish to it. Each task appears whole, and the manifest last.

    `recover` gives the entries when the manifest is lost.
    """
    with suppress(FileExistsError):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        try:
            dataset = Dataset(folder, check_target(folder).tasks)
        except LostManifest:
            if not recover:
                raise
            dataset = Dataset(folder, recover())
        remove_tree(folder / _STAGING)
        for partial in folder.glob(".*.r2e-partial"):
            partial.unlink()
        try:
            yield dataset
        finally:
            _write_index(dataset)
            remove_tree(folder / _STAGING)


def _write_index(dataset: Dataset) -> None:
    dataset.forget_missing()
    folder, manifest = dataset.folder, Manifest(tasks=tuple(entry for _, entry in sorted(dataset.entries.items())))
    _write_if_changed(folder / MANIFEST, manifest.model_dump_json(indent=1))
    if not (folder / README).exists() or has_our_readme(folder):
        _write_if_changed(folder / README, render(__package__, README, manifest=manifest, mark=OUR_README, hub=None))


def _write_if_changed(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_atomic(path, text)
