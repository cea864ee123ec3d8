"""A dataset folder: verified tasks as its direct children, beside manifest.json and README.md."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import Field, ValidationError

from r2e_assets.errors import UserError
from r2e_assets.files import locked, read_files, remove_tree, write_atomic, write_files
from r2e_assets.home import FORMAT, check_format
from r2e_assets.models import Record, Verdict
from r2e_assets.sandbox.environment import PACK
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.templating import render

MANIFEST = "manifest.json"
_SNAPSHOT = f"environment/{PACK}"
OUR_README = "<!-- Written by r2e. -->"
# These hold tasks one level down, where Harbor does not look.
_STAGING, SET_ASIDE, WITHDRAWN = ".r2e-staging", ".r2e-altered", ".r2e-withdrawn"


class Entry(Record):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    repo: str
    pipeline: str
    difficulty: str
    license: str
    public: bool
    verdict: Verdict

    @classmethod
    def of(cls, task: Task, verdict: Verdict) -> "Entry":
        return cls(
            id=task.id,
            repo=task.meta["repo"],
            pipeline=task.meta["pipeline"],
            difficulty=task.table("metadata")["difficulty"],
            license=task.meta["license"],
            public=task.meta["source_access"] == "public",
            verdict=verdict,
        )


class Manifest(Record):
    r2e_format: int = FORMAT
    tasks: tuple[Entry, ...] = ()

    @classmethod
    def parse(cls, data: bytes, where: Path) -> "Manifest | None":
        """None for a file that another program wrote."""
        try:
            fields = json.loads(data)
            check_format(int(fields["r2e_format"]), where)
        except (ValueError, LookupError, TypeError):
            return None
        try:
            return cls.model_validate(fields)
        except ValidationError:
            raise UserError(f"{where} is damaged: its task list cannot be read") from None

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        path = folder / MANIFEST
        return cls.parse(path.read_bytes(), path) if path.is_file() else None

    def composition(self) -> list[tuple[tuple[str, str, str], int]]:
        return sorted(Counter((entry.repo, entry.pipeline, entry.license) for entry in self.tasks).items())


class Dataset:
    """Open it with `editing`."""

    def __init__(self, folder: Path, entries: Iterable[Entry]) -> None:
        self.folder = folder
        self.entries = {entry.id: entry for entry in entries}

    def add(self, source: Path, entry: Entry) -> None:
        """Every way into a dataset passes here, so this is where the oracle gate is enforced."""
        target, expected = self.folder / entry.id, entry.verdict.content_hash
        if not entry.verdict.passed:
            raise UserError(f"{entry.id} has not passed the oracle gate")
        if not is_intact(target, expected):
            staged = self.folder / _STAGING / entry.id
            write_files(staged, read_files(source))
            with suppress(OSError):  # the snapshot is most of a task, and nobody edits it: one copy will do
                os.link(source / _SNAPSHOT, staged / "link")
                os.replace(staged / "link", staged / _SNAPSHOT)
            if not is_intact(staged, expected):
                raise UserError(f"{source} was altered after it was verified")
            self.remove(entry.id)
            staged.rename(target)
        self.entries[entry.id] = entry

    def settle(self, task_id: str, verdict: Verdict) -> None:
        """Act on a new verdict. A task that fails is kept out of sight, and returns if it passes again."""
        listed, withdrawn = self.folder / task_id, self.folder / WITHDRAWN / task_id
        current = listed if listed.exists() else withdrawn
        if not is_intact(current, verdict.content_hash):  # another revision was published meanwhile
            return
        if verdict.passed:
            self.add(current, Entry.of(Task.read(current), verdict))
            remove_tree(withdrawn)
        elif current == listed:
            self.entries.pop(task_id, None)
            remove_tree(withdrawn)
            withdrawn.parent.mkdir(exist_ok=True)
            listed.rename(withdrawn)

    def remove(self, task_id: str) -> None:
        """A folder that holds anything we did not write is set aside, not deleted."""
        self.entries.pop(task_id, None)
        target = self.folder / task_id
        if os.path.lexists(target):
            try:
                ours = not target.is_symlink() and is_intact(target, Task.read(target).content_hash)
            except (UserError, OSError):
                ours = False
            moved = self.folder / (_STAGING if ours else SET_ASIDE) / f"{task_id}.{uuid.uuid4().hex[:8]}"
            moved.parent.mkdir(exist_ok=True)
            target.rename(moved)


def check_target(folder: Path) -> Manifest:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    manifest = Manifest.read(folder)
    if not manifest and (folder / MANIFEST).exists():
        raise UserError(f"{folder} holds a {MANIFEST} that r2e did not write: choose another folder")
    return manifest or Manifest()


@contextmanager
def editing(folder: Path) -> Iterator[Dataset]:
    """Several processes may publish to one folder. Each task appears whole, and the manifest is written last."""
    check_target(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        remove_tree(folder / _STAGING)
        for partial in folder.glob(".*.r2e-partial"):
            partial.unlink()
        dataset = Dataset(folder, check_target(folder).tasks)
        try:
            yield dataset
        finally:
            present = [entry for name, entry in sorted(dataset.entries.items()) if (folder / name).exists()]
            manifest = Manifest(tasks=tuple(present))
            write_atomic(folder / MANIFEST, manifest.model_dump_json(indent=1))
            readme = folder / "README.md"
            if not readme.exists() or OUR_README.encode() in readme.read_bytes():
                write_atomic(readme, render(__package__, "README.md", manifest=manifest, mark=OUR_README, hub=None))
            remove_tree(folder / _STAGING)
