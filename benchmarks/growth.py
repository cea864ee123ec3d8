"""What must not grow with what is stored: the cost of a trial, of an unchanged rerun, and of a sibling task."""

import os
import statistics
from argparse import Namespace
from pathlib import Path

from benchmarks.made_up import many_pull_requests
from benchmarks.measure import R2E, command_seconds, generate, show, sizes
from r2e_assets.core.home import Home
from r2e_assets.tasks.read import Task, task_folders
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.store import Rows, stored_files
from r2e_assets.warehouse.tables import TRIALS

_STORED_TRIALS = 200_000
_TRIALS_A_FLUSH = 1_990  # so that the last segment is left nearly full, which costs the most
_RERUN_TASKS = 5_000
_TIMES = 11


def run(args: Namespace, work: Path) -> None:
    trial_cost(work)
    if args.library:
        sibling_cost(args.library.resolve(), work)
    rerun(work)


def trial_cost(work: Path) -> None:
    """Times `r2e trial` in two homes by turns, so that a drift in the machine's speed hits both."""
    empty, full = work / "empty", work / "full"
    for home in (empty, full):
        os.environ["R2E_HOME"] = str(home)
        made = generate(many_pull_requests(work / f"{home.name}-repo" / "totals", 1), "pr_diff", 1)
    (task,) = task_folders(Path(made["out"]))
    _fill_with_trials(Home(full), Task.read(task))
    taken: dict[Path, list[float]] = {empty: [], full: []}
    for _ in range(_TIMES):
        for home, times in taken.items():
            os.environ["R2E_HOME"] = str(home)
            times.append(command_seconds(R2E, "trial", task, "--sandbox", "bubblewrap"))
    few, many = map(statistics.median, taken.values())
    show("r2e trial, with none stored", few)
    show(f"r2e trial, with {_STORED_TRIALS:,} stored in its partition", many)
    show("the second against the first", many / few, "x")


def _fill_with_trials(home: Home, task: Task) -> None:
    """Adds copies of a real trial's row, each with an id, a time and a reward of its own."""
    rows = Rows(home, task.meta["repo"], task.meta["pipeline"])
    stored = parquet.cursor().execute(f"{parquet.select_parquet(stored_files(home, TRIALS))} LIMIT 1")
    real = dict(zip(TRIALS.columns, stored.fetchall()[0], strict=True))
    for start in range(0, _STORED_TRIALS, _TRIALS_A_FLUSH):
        numbers = range(start, min(start + _TRIALS_A_FLUSH, _STORED_TRIALS))
        rows.add(
            TRIALS,
            (real | {"trial_id": os.urandom(16).hex(), "seconds": n / 7, "reward": n % 97 / 97} for n in numbers),
        )
        rows.flush()


def rerun(work: Path) -> None:
    os.environ["R2E_HOME"] = str(work / "rerun")
    repo = many_pull_requests(work / "totals", _RERUN_TASKS)
    first = generate(repo, "pr_diff", _RERUN_TASKS)
    show(f"first run, {first['verified']} pr_diff tasks", first["seconds"])
    again = [generate(repo, "pr_diff", _RERUN_TASKS) for _ in range(5)]
    show("unchanged rerun", statistics.median(each["seconds"] for each in again))
    show("unchanged rerun: largest process", max(each["peak_mb"] for each in again), "MB")


def sibling_cost(library: Path, work: Path) -> None:
    """The environment that the tasks share is what one task alone has."""
    home = work / "siblings"
    os.environ["R2E_HOME"] = str(home)
    generate(library, "equivalence_tests", 1)
    places = {"the dataset": home / "dataset", "all of R2E_HOME": home}
    alone = {name: sizes(folder) for name, folder in places.items()}
    more = generate(library, "equivalence_tests", 1000)["verified"] - 1
    for name, folder in places.items():
        grown = sizes(folder) - alone[name]
        show(f"each of {more} more equivalence_tests tasks, in {name}", grown["bytes"] / more / 1000, "KB")
        show("  in blocks of the filesystem, folders included", grown["blocks"] / more / 1000, "KB")
