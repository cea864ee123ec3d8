"""Progress on standard error: bars on a terminal, and a line for each finished step in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

Report = Callable[[str, str, int, int], None]  # whose work, the step, done, total


@contextmanager
def showing_progress() -> Iterator[Report]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars: dict[str, TaskID] = {}
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as display:

        def report(label: str, step: str, done: int, total: int) -> None:
            if label not in bars:
                bars[label] = display.add_task(label)
            display.update(
                bars[label], description=f"{label}: {step}", completed=done, total=total, visible=done < total
            )
            if not console.is_terminal and done and (done == total or (total >= 500 and done % 100 == 0)):
                sys.stderr.write(f"{label}: {step} {done}/{total}\n")

        yield report
