"""Finds the runs whose process has died, wherever it ran. A live run holds a lock on a file in R2E_HOME."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg

from r2e_assets.core.files import is_locked, locked
from r2e_assets.core.home import Home


@contextmanager
def alive(home: Home, run_id: str) -> Iterator[None]:
    with ExitStack() as held:
        with home.lock("live runs"):  # or a sweep could find the file before it is locked
            held.enter_context(locked(home.live_runs / run_id, fcntl.LOCK_SH))
        yield


def end_dead_runs(home: Home, instance: dg.DagsterInstance) -> None:
    with home.lock("live runs"):
        for marker in home.live_runs.glob("*"):
            if not is_locked(marker):
                run = instance.get_run_by_id(marker.name)
                if run and not run.is_finished:
                    instance.report_run_failed(run, "Its process was stopped. A new run goes on from where it was.")
                marker.unlink()
