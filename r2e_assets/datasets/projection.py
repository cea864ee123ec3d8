"""Keeps dataset folders and the ledger in agreement.

The ledger decides which tasks may be listed. A folder's own list says which of those it holds, and is recorded in turn.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record
from r2e_assets.datasets import folder as folders
from r2e_assets.datasets.adopt import adopt, adopt_withdrawals
from r2e_assets.datasets.folder import WITHDRAWN, Dataset, withdrawn_tasks
from r2e_assets.datasets.intact import KnownIntact
from r2e_assets.datasets.manifest import MANIFEST, Entry, ListedVerdict, LostManifest
from r2e_assets.tasks import store
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import Ledger, Standing, read_ledger, record_events


class Move(Record):
    """A task that left a dataset folder, or came back to it."""

    task_id: str
    how: Literal["removed", "withdrawn", "restored"]
    reason: str = ""
    folder: str

    def __str__(self) -> str:
        place = f"to {self.folder}" if self.how == "restored" else f"from {self.folder} ({self.reason})"
        return f"{self.task_id} was {self.how} {place}"


class Projection:
    """A dataset folder that is being edited. Open it with `editing`."""

    def __init__(self, home: Home, dataset: Dataset, repo: str) -> None:
        self.home, self.dataset, self._repo = home, dataset, repo
        self.moves: list[Move] = []
        self._name = home.dataset_name(dataset.folder)
        self._intact = KnownIntact(home, dataset.folder, repo)
        self._returned: list[Standing] = []
        self.ledger = read_ledger(home, repo)
        if adopt_withdrawals(home, self.ledger, dataset.folder, repo):
            self.ledger = read_ledger(home, repo)

    def publish(self, task_id: str, content_hash: str) -> None:
        """Lists a revision from the home's store. Raises UserError for one that may not be published."""
        standing = self.ledger.revisions.get(content_hash)
        if not standing or not standing.may_be_published:
            raise UserError(f"{task_id} has not passed the oracle gate")
        listed = self.dataset.entries.get(task_id)
        if not (listed and listed.content_hash == content_hash and self._intact.check(task_id, content_hash)):
            source = store.checked(self.home, task_id, content_hash)
            self.dataset.add(source, Entry.of(Task.read(source), _listed_verdict(standing)))
            self._intact.note(task_id, content_hash)
        if standing.status == "removed":
            self._returned.append(standing)

    def drop(self, reasons: dict[str, str]) -> None:
        """Takes out the tasks whose items a run did not keep. The home's store keeps a copy of each."""
        listed = [self.dataset.entries[name] for name in sorted(reasons.keys() & self.dataset.entries.keys())]
        if not listed:
            return
        for entry in listed:
            with suppress(UserError):  # its folder is gone, or is no longer a task
                adopt(self.home, self.ledger, Task.read(self.dataset.folder / entry.id), entry.verdict)
        known = read_ledger(self.home, self._repo).revisions
        for reason in {reasons[entry.id] for entry in listed}:
            hashes = [entry.content_hash for entry in listed if reasons[entry.id] == reason]
            record_events(self.home, "dropped", filter(None, map(known.get, hashes)), self._name, reason)
        for entry in listed:
            self.dataset.remove(entry.id)
            self._note(entry.id, "removed", reasons[entry.id])
        self.ledger = read_ledger(self.home, self._repo)

    def follow_ledger(self) -> None:
        """Withdraws what the ledger has put out, restores what it has let back, and brings verdicts up to date."""
        for entry in list(self.dataset.entries.values()):
            standing = self.ledger.revisions.get(entry.content_hash)
            if reason := self.ledger.why_out(entry.id, entry.content_hash):
                self.dataset.withdraw(entry.id)
                self._note(entry.id, "withdrawn", reason)
            elif standing and standing.may_be_published and standing.sandbox != entry.verdict.sandbox:
                self.dataset.entries[entry.id] = entry.replace(verdict=_listed_verdict(standing))
        for task in withdrawn_tasks(self.dataset.folder):
            standing = self.ledger.revisions.get(task.content_hash)
            if standing and standing.may_be_published and is_intact(task.folder, task.content_hash):
                self.dataset.add(task.folder, Entry.of(task, _listed_verdict(standing)))
                self._note(task.id, "restored")
        self._intact.save()

    def record_placements(self) -> None:
        """Tells the ledger what the folder holds, where that differs from what it knew."""
        held = {task.id: task.content_hash for task in withdrawn_tasks(self.dataset.folder)}
        held |= {entry.id: entry.content_hash for entry in self.dataset.entries.values()}
        known, placed = self.ledger.revisions, self.ledger.placements.get(self._name, {})
        gone = [known[old] for name, old in placed.items() if held.get(name) not in known and old in known]
        new = [known[now] for name, now in held.items() if now in known and placed.get(name) != now]
        record_events(self.home, "unlisted", gone, self._name)
        published = {standing.content_hash: standing for standing in (*new, *self._returned)}
        record_events(self.home, "published", published.values(), self._name)

    def _note(self, task_id: str, how: Literal["removed", "withdrawn", "restored"], reason: str = "") -> None:
        self.moves.append(Move(task_id=task_id, how=how, reason=reason, folder=str(self.dataset.folder)))


@contextmanager
def editing(home: Home, folder: Path, repo: str = "", may_leave_unlisted: bool = False) -> Iterator[Projection]:
    """Edits a folder, and then makes it agree with the ledger: that of one repository, or of all.

    A lost manifest is made again from the ledger. A task that the ledger does not know stops that, unless it
    `may_leave_unlisted`.
    """
    with folders.editing(folder, partial(_recovered, home, folder, may_leave_unlisted)) as dataset:
        projection = Projection(home, dataset, repo)
        yield projection
        projection.follow_ledger()
        dataset.forget_missing()
        projection.record_placements()


def refresh_datasets(home: Home, repo: str = "", ledger: Ledger | None = None) -> list[Move]:
    """Carries withdrawals, rejections and their undoing to every folder that the ledger knows to hold those tasks."""
    ledger, moves = ledger or read_ledger(home, repo), []
    for name, placed in ledger.placements.items():
        folder = home.root / name
        standings = filter(None, map(ledger.revisions.get, placed.values()))
        if any(_is_misplaced(folder, each) for each in standings if each.was_ever_out) and (folder / MANIFEST).exists():
            with editing(home, folder, repo) as projection:
                pass
            moves += projection.moves
    return moves


def _is_misplaced(folder: Path, standing: Standing) -> bool:
    return (folder / standing.task_id if standing.is_out else folder / WITHDRAWN / standing.task_id).exists()


def _listed_verdict(standing: Standing) -> ListedVerdict:
    fields = {"sandbox": standing.sandbox, "oracle": standing.oracle_reward, "nop": standing.nop_reward}
    return ListedVerdict.model_validate({"content_hash": standing.content_hash, **fields})


def _recovered(home: Home, folder: Path, may_leave_unlisted: bool) -> list[Entry]:
    known, entries = read_ledger(home).revisions, []
    for task in (Task.read(path.parent) for path in sorted(folder.glob("*/task.toml"))):
        standing = known.get(task.content_hash)
        if standing and standing.oracle_reward is not None and standing.nop_reward is not None:
            entries.append(Entry.of(task, _listed_verdict(standing)))
        elif task.is_ours and not may_leave_unlisted:
            raise LostManifest(folder)
    return entries
