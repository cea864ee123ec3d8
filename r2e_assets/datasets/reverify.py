"""Runs a dataset's trials again, and withdraws the tasks that no longer pass."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record
from r2e_assets.core.work import Progress, job_count, no_progress
from r2e_assets.datasets import projection
from r2e_assets.datasets.adopt import adopt, adopt_withdrawals, rows_of
from r2e_assets.datasets.folder import withdrawn_tasks
from r2e_assets.datasets.manifest import MANIFEST, ListedVerdict, LostManifest, Manifest
from r2e_assets.datasets.projection import Move
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.failures import BuildFailed
from r2e_assets.tasks import gate
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import Ledger, flaky_tests, read_ledger, record_verdict
from r2e_assets.warehouse.rows import record_trial
from r2e_assets.warehouse.store import spooling_partitions


class Finding(Record):
    task_id: str
    change: Literal["unchanged", "withdrawn", "restored", "error"]
    reason: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, [f"{self.task_id}: {self.change}", self.reason]))


class Reverified(NamedTuple):
    findings: list[Finding]
    elsewhere: list[Move]  # what followed in the other folders that hold these tasks
    to_rebuild: list[tuple[str, str]]  # the repository and pipeline of the tasks that a new revision may mend


def reverify(home: Home, folder: Path, sandbox_name: str, jobs: int, progress: Progress = no_progress) -> Reverified:
    """A task that was withdrawn before is tried too, and comes back if it passes. An error changes nothing."""
    tasks = _tasks_of(folder)
    adopt_withdrawals(home, read_ledger(home), folder)
    ledger, flaky_in = read_ledger(home), cache(partial(flaky_tests, home))

    def try_again(path: Path) -> str:
        """Records a new verdict. Returns the error if there was none to record."""
        try:
            task = Task.read(path)
            if not adopt(home, ledger, task, tasks[path]):
                return "it was altered: its files do not match its content hash"
            rows = rows_of(home, task)
            record = partial(record_trial, rows, task, origin="reverify")
            record_verdict(rows, task, gate.judge(sandbox, task, record, flaky_in(task.meta["repo"])), "reverify")
        except BuildFailed as failure:
            # No list of messages could tell every outage from a build that has rotted, and neither pays a reward.
            last_line = failure.log.strip().rpartition("\n")[2]
            return f"its image did not build: {last_line}"
        except (Fault, UserError) as error:
            return str(error).partition("\n")[0]
        return ""

    errors: dict[str, str] = {}
    with closing(open_sandbox(sandbox_name, home)) as sandbox, ThreadPoolExecutor(job_count(jobs)) as pool:
        for path, error in zip(tasks, pool.map(try_again, tasks), strict=True):
            errors[path.name] = error
            progress("verifying", len(errors), len(tasks))
    for rows in spooling_partitions(home):
        rows.flush()
    with projection.editing(home, folder, may_leave_unlisted=True) as edited:
        pass
    moves = {move.task_id: move for move in edited.moves}
    findings = [_finding(name, error, moves.get(name)) for name, error in errors.items()]
    return Reverified(findings, projection.refresh_datasets(home), _to_rebuild(edited.ledger, folder))


def _to_rebuild(ledger: Ledger, folder: Path) -> list[tuple[str, str]]:
    standings = filter(None, (ledger.revisions.get(task.content_hash) for task in withdrawn_tasks(folder)))
    return sorted({(each.repo, each.pipeline) for each in standings if each.status_reason in gate.MENDED_BY_REBUILDING})


def _tasks_of(folder: Path) -> dict[Path, ListedVerdict | None]:
    """Returns each task's folder, with the verdict that the manifest gives it."""
    hidden: dict[Path, ListedVerdict | None] = dict.fromkeys(task.folder for task in withdrawn_tasks(folder))
    try:
        manifest = Manifest.read(folder)
    except LostManifest:
        return hidden | dict.fromkeys(path.parents[1] for path in sorted(folder.glob("*/environment/recipe.json")))
    if not manifest:
        raise UserError(f"{folder} is not a dataset of r2e's: it has no {MANIFEST} of ours")
    return hidden | {folder / entry.id: entry.verdict for entry in manifest.tasks}


def _finding(task_id: str, error: str, move: Move | None) -> Finding:
    if move:
        return Finding(
            task_id=task_id, change="restored" if move.how == "restored" else "withdrawn", reason=move.reason
        )
    return Finding(task_id=task_id, change="error" if error else "unchanged", reason=error)
