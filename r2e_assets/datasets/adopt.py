"""Brings tasks from elsewhere into this home's store and ledger, with what their dataset says of them."""

from pathlib import Path

from r2e_assets.core.files import read_files
from r2e_assets.core.home import Home
from r2e_assets.core.records import Check, Verdict
from r2e_assets.datasets.folder import withdrawn_tasks
from r2e_assets.datasets.manifest import ListedVerdict
from r2e_assets.tasks import gate, store
from r2e_assets.tasks.identity import has_hash
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import Ledger, record_verdict
from r2e_assets.warehouse.rows import record_revision
from r2e_assets.warehouse.store import Rows

_ORIGIN = "dataset"
_WITHDRAWN_ELSEWHERE = Verdict(
    sandbox="", checks=(Check(name="stands_in_its_dataset", passed=False),), reason="withdrawn_elsewhere"
)


def rows_of(home: Home, task: Task) -> Rows:
    return Rows(home, task.meta["repo"], task.meta["pipeline"])


def adopt(home: Home, ledger: Ledger, task: Task, listed: ListedVerdict | None = None) -> bool:
    """Stores the revision, with its listed verdict if the ledger has none. Returns False for an altered task."""
    files = read_files(task.folder)
    if not has_hash(files, task.content_hash):
        return False
    store.save(home, task.id, task.content_hash, files)
    standing = ledger.revisions.get(task.content_hash)
    if not standing:
        record_revision(rows_of(home, task), task, files)
    if listed and listed.content_hash == task.content_hash and not (standing and standing.sandbox is not None):
        verdict = gate.verdict_of(listed.sandbox, gate.reward_checks(listed.oracle, listed.nop))
        record_verdict(rows_of(home, task), task, verdict, _ORIGIN)
    return True


def adopt_withdrawals(home: Home, ledger: Ledger, folder: Path, repo: str = "") -> bool:
    """Records the withdrawals that another home made in this folder. Returns whether there were any."""
    known = {standing.task_id for standing in ledger.revisions.values() if standing.was_ever_out}
    found = False
    for task in withdrawn_tasks(folder):
        if task.id not in known and repo in ("", task.meta.get("repo")) and adopt(home, ledger, task):
            record_verdict(rows_of(home, task), task, _WITHDRAWN_ELSEWHERE, _ORIGIN)
            found = True
    return found
