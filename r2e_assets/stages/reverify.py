"""Runs a dataset's trials again, and withdraws the tasks that no longer pass."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from r2e_assets.errors import Fault, UserError
from r2e_assets.home import Home
from r2e_assets.models import Record, Verdict
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.stages.each import job_count
from r2e_assets.stages.partition import Progress
from r2e_assets.tasks import dataset, gate
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.rows import record_revision, record_trial, record_verdict
from r2e_assets.warehouse.store import Rows, flush_all


class Finding(Record):
    task_id: str
    change: Literal["unchanged", "withdrawn", "restored", "error"]
    reason: str = ""
    verdict: Verdict | None = None


def reverify(
    home: Home, folder: Path, sandbox_name: str, jobs: int, progress: Progress = lambda *_: None
) -> list[Finding]:
    """A task that was withdrawn before is tried too, and comes back if it passes. An error changes nothing."""
    manifest = dataset.Manifest.read(folder)
    if not manifest:
        raise UserError(f"{folder} is not a dataset of r2e's: it has no {dataset.MANIFEST} of ours")
    paths = {entry.id: folder / entry.id for entry in manifest.tasks}
    paths = {**{path.name: path for path in sorted(folder.glob(f"{dataset.WITHDRAWN}/*"))}, **paths}
    findings = []
    with closing(open_sandbox(sandbox_name, home)) as sandbox, ThreadPoolExecutor(job_count(jobs)) as pool:
        for finding in pool.map(partial(_retry, sandbox), paths.values()):
            findings.append(finding)
            progress("verifying", len(findings), len(paths))
    with dataset.editing(folder) as published:
        for finding in findings:
            if finding.verdict:
                published.settle(finding.task_id, finding.verdict)
    flush_all(home)
    return findings


def _retry(sandbox: Sandbox, path: Path) -> Finding:
    try:
        task = Task.read(path)
        if not is_intact(path, task.content_hash):
            raise Fault("it was altered: its files do not match its content hash")
        rows = Rows(sandbox.home, task.meta["repo"], task.meta["pipeline"])
        record_revision(rows, task)
        verdict = gate.judge(sandbox, task, partial(record_trial, rows, task, origin="reverify"))
        verdict = verdict.but(withdrawn=not verdict.passed)
        record_verdict(rows, task, verdict, "reverify")
    except (Fault, UserError) as error:
        return Finding(task_id=path.name, change="error", reason=str(error).partition("\n")[0])
    was_published = path.parent.name != dataset.WITHDRAWN
    change: Literal["unchanged", "withdrawn", "restored"] = "restored" if verdict.passed else "withdrawn"
    return Finding(
        task_id=path.name,
        change="unchanged" if verdict.passed == was_published else change,
        reason=verdict.reason,
        verdict=verdict,
    )
