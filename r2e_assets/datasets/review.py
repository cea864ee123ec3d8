"""Records the user's word on a task, and carries it to the folders that hold the task."""

from difflib import get_close_matches

from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.datasets.projection import Move, refresh_datasets
from r2e_assets.warehouse.ledger import Event, read_ledger, record_events


def reject(home: Home, task_id: str, reason: str) -> list[Move]:
    """Keeps every revision of the task, later ones too, out of every dataset."""
    if not reason.strip():
        raise UserError("--reject needs a reason")
    return _decide(home, task_id, "rejected", " ".join(reason.split()))


def clear(home: Home, task_id: str) -> list[Move]:
    """Undoes a rejection, and lets a withdrawn task's other revisions in. One that failed its checks stays out."""
    return _decide(home, task_id, "cleared", None)


def _decide(home: Home, task_id: str, event: Event, reason: str | None) -> list[Move]:
    known = {standing.task_id: standing for standing in read_ledger(home).revisions.values()}
    if task_id not in known:
        hint = "".join(f" (did you mean {close}?)" for close in get_close_matches(task_id, known, n=1))
        raise UserError(
            f"this R2E_HOME has no task {task_id!r}{hint}; `r2e reverify` takes in a dataset from elsewhere"
        )
    record_events(home, event, [known[task_id]], reason=reason)
    return refresh_datasets(home, known[task_id].repo)
