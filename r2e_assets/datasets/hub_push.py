"""Puts a dataset folder's verified tasks on the Hub, beside those that are there."""

import fcntl
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from r2e_assets.clients.hub import Hub, Moved, Snapshot
from r2e_assets.clients.retry import Busy, with_retries
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import locked, read_files
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record, Settings
from r2e_assets.core.work import Progress, no_progress
from r2e_assets.datasets.folder import withdrawn_tasks
from r2e_assets.datasets.hub_index import Index
from r2e_assets.datasets.hub_layout import COMMIT_FILES, Batch, batches, placed, stored_tasks
from r2e_assets.datasets.manifest import MANIFEST, Entry, Manifest
from r2e_assets.datasets.validate import validate
from r2e_assets.tasks.identity import content_hash
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import Ledger, read_ledger


class Pushed(Record):
    url: str
    commit: str
    private: bool
    uploaded: int
    removed: int
    total: int


def push(
    home: Home,
    folder: Path,
    settings: Settings,
    progress: Progress = no_progress,
    only: Callable[[Entry], bool] | None = None,
    dropped: Collection[str] = (),
) -> Pushed | None:
    """Pushes the folder's tasks, or `only` some. The ids in `dropped` leave the Hub, and so do tasks that are out.

    Returns None when there was nothing to push, and no dataset to take anything from.
    """
    hub = Hub(settings.hub)
    if not (folder.is_dir() and Manifest.read(folder)):
        raise UserError(f"{folder} is not a folder of verified tasks: it has no {MANIFEST} that r2e wrote")
    with locked(folder, fcntl.LOCK_SH), home.lock("hub", hub.url):
        ledger = read_ledger(home)
        leaving = {*dropped, *(task.id for task in withdrawn_tasks(folder))}
        work = _Push(home, hub, folder, settings, progress, _verified(ledger, folder, only), leaving, ledger)
        while not with_retries(hub.service, work.attempt):
            pass
    return work.result


def _verified(ledger: Ledger, folder: Path, only: Callable[[Entry], bool] | None) -> dict[str, Entry]:
    listed = {entry.id: entry for entry in (Manifest.read(folder) or Manifest()).tasks if not only or only(entry)}
    found = validate(folder, listed if only else None) if listed else {}
    for name, entry in listed.items():
        if reason := ledger.why_out(name, entry.content_hash):
            found[name].append(f"not verified: it failed the oracle gate or was rejected here ({reason})")
    if broken := [f"{name}: {defects[0]}" for name, defects in found.items() if defects]:
        more = f" (and {len(broken) - 1} more: see `r2e validate`)" if len(broken) > 1 else ""
        raise UserError(f"nothing was pushed: {broken[0]}{more}")
    # From the task, which its hash covers: the manifest's word on who may see it could have been edited.
    return {name: Entry.of(Task.read(folder / name), entry.verdict) for name, entry in listed.items()}


@dataclass
class _Push:
    home: Home
    hub: Hub
    folder: Path
    settings: Settings
    progress: Progress
    entries: dict[str, Entry]
    leaving: Collection[str]  # task ids
    ledger: Ledger
    most_files: int = COMMIT_FILES
    changed: set[str] = field(default_factory=set)
    result: Pushed | None = None

    def attempt(self) -> bool:
        """Starts from what the Hub has now, since a commit that timed out may have landed. Returns whether it ended."""
        before = len(self.changed)
        try:
            if snapshot := self._target():
                self._update(snapshot)
        except Busy as busy:
            if not busy.wait and not isinstance(busy, Moved):
                self.most_files = max(self.most_files // 2, COMMIT_FILES // 10)
            if busy.wait or len(self.changed) == before:
                raise
            return False
        return True

    def _target(self) -> Snapshot | None:
        snapshot = self.hub.snapshot()
        if not snapshot and self.entries:
            self._check_consent(private=not self.settings.public)
            self.hub.create(private=not self.settings.public)
            if not (snapshot := self.hub.snapshot()):
                raise UserError(f"{self.hub.name} exists, but the token may not read it")
        if snapshot:
            self._check_consent(snapshot.private)
            if ".gitignore" in snapshot.files:
                raise UserError(f"{self.hub.name} has a .gitignore, by which the Hub drops files unseen: delete it")
        return snapshot

    def _check_consent(self, private: bool) -> None:
        closed = sorted({entry.repo for entry in self.entries.values() if not entry.public})
        if closed and not private and not self.settings.publish_private_source:
            raise UserError(
                f"nothing was pushed: {self.hub.name} would show everyone the code of {', '.join(closed)},"
                " a private or local source; add --publish-private-source if that is meant"
            )

    def _update(self, snapshot: Snapshot) -> None:
        index, stored = Index(self.home, self.hub, snapshot), stored_tasks(snapshot.files)
        places, head = placed(stored, self.entries, snapshot.files), snapshot.commit
        listed = index.entries
        gone = {name for name in listed if name in self.leaving or self.ledger.why_out(name, listed[name].content_hash)}
        ids = sorted(self.entries.keys() | (gone & stored.keys()))
        position = {name: at for at, name in enumerate(ids, 1)}
        for batch in batches(places, ids, self._files, self.most_files):
            # New tasks wait for the last commit. A change to a listed one takes the index along, to keep it true.
            known = [name for name in batch.tasks if name in listed]
            for name in known:
                if name in self.entries:
                    index.add(self.entries[name], self.folder / name)
                else:
                    del listed[name]
            head = self._commit(head, batch, index.changes(places) if known else {})
            self.progress("pushing", position[batch.tasks[-1]], len(ids))
        for name, entry in self.entries.items():
            index.add(entry, self.folder / name)
        if files := index.changes(places):
            head = self._commit(head, Batch(), files)
        self.result = Pushed(
            url=self.hub.url,
            commit=head,
            private=snapshot.private,
            uploaded=len(self.changed & self.entries.keys()),
            removed=len(self.changed - self.entries.keys()),
            total=len(listed.keys() & places.keys()),
        )

    def _commit(self, parent: str, batch: Batch, index: dict[str, bytes]) -> str:
        message = f"Update {len(batch.tasks)} tasks" if batch.tasks else "Update the index"
        head = self.hub.commit(parent, message, {**batch.write, **index}, batch.delete)
        self.changed.update(batch.tasks)
        return head

    def _files(self, name: str) -> dict[str, bytes]:
        if name not in self.entries:
            return {}
        files = read_files(self.folder / name)
        if content_hash(files) != self.entries[name].content_hash:
            raise UserError(f"{name} was altered during the push")
        return files
