"""Tasks that are ready to be opened. A process keeps its sandboxes, and the tasks that it used last."""

import os
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import read_files, walk_files
from r2e_assets.core.home import Home, check_format
from r2e_assets.core.records import Trial
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.base import Image, Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.failures import BuildFailed
from r2e_assets.storage import open_home
from r2e_assets.tasks import gate
from r2e_assets.tasks.identity import has_hash
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import run_trial
from r2e_assets.warehouse.parquet import Row
from r2e_assets.warehouse.rows import record_trial, revision_row
from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import TASK_REVISIONS

_KEPT_TASKS = 64


@dataclass
class ReadyTask:
    """What a task's folder held at one moment. A rollout is graded by that, even if the folder is replaced."""

    task: Task
    image: Image
    instruction: str
    tests: dict[str, bytes]
    revision: Row | None  # None if the task was edited
    has_stored_revision: bool = False

    def record(self, trial: Trial) -> None:
        """Adds the trial to the warehouse, where it is visible at once."""
        rows = Rows(self.image.sandbox.home, self.task.meta["repo"], self.task.meta["pipeline"])
        if self.revision and not self.has_stored_revision:
            rows.add(TASK_REVISIONS, [self.revision])
            self.has_stored_revision = True
        record_trial(rows, self.task, trial, "rollout", is_intact=bool(self.revision))
        rows.flush()


def ready_task(folder: Path, sandbox: str) -> ReadyTask:
    """Builds the task's image if it is not in the cache."""
    if not (folder / "task.toml").is_file():
        raise UserError(f"{folder} is not a task: it has no task.toml")
    stamps = frozenset((each.path, each.inode(), each.stat().st_ctime_ns) for each in walk_files(folder))
    return _ready(folder.resolve(), shared_sandbox(sandbox), stamps)


def shared_sandbox(name: str) -> Sandbox:
    """Returns this process's sandbox of that name. Raises UserError, with the remedy, if it cannot work here."""
    return _sandbox(name, open_home(), os.getpid())


@cache
def _sandbox(name: str, home: Home, process: int) -> Sandbox:
    """`process` is only for the cache: a forked process cannot use its parent's connections."""
    return open_sandbox(name, home)


@lru_cache(_KEPT_TASKS)
def _ready(folder: Path, sandbox: Sandbox, stamps: object) -> ReadyTask:
    task, files = Task.read(folder), read_files(folder)
    check_format(task.meta.get("format", 0), folder)
    environment = Environment.of_files(_inside("environment/", files), folder / "environment")
    try:
        image = sandbox.lasting_image(environment)
    except (BuildFailed, Fault) as failure:
        sandbox.forget_failures()  # a trainer outlasts an outage
        raise Fault(f"the task's image did not build: {failure}") from None
    revision = revision_row(task, files) if has_hash(files, task.content_hash) else None
    if revision and task.test_config:
        _check_gold(task, environment, image)
    instruction = files.get("instruction.md", b"").decode(errors="replace")
    return ReadyTask(task, image, instruction, _inside("tests/", files), revision)


def _check_gold(task: Task, environment: Environment, image: Image) -> None:
    """A task that was verified in another sandbox may need what this one lacks, and would then fail every fix."""
    sandbox = image.sandbox
    mark = gate.gold_mark(sandbox, environment, task)
    with sandbox.home.lock("gold", mark.name):
        if mark.exists():
            return
        trial = run_trial(image, task, "oracle")
        if trial.reward != 1:
            outcome = trial.error or f"it scores {trial.reward}"
            raise Fault(
                f"the gold patch of {task.id} fails under {sandbox.name} here ({outcome}): try the other sandbox"
            )
        gate.leave_mark(mark)


def _inside(prefix: str, files: dict[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(prefix): content for name, content in files.items() if name.startswith(prefix)}
