"""Runs partitions side by side, in forked processes. One that fails does not stop the rest."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.queues import SimpleQueue

from r2e_assets.cli import funnel
from r2e_assets.cli.progress import showing_progress
from r2e_assets.core.errors import Damaged, Fault, UserError
from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.core.work import job_count
from r2e_assets.defs.launch import Launcher
from r2e_assets.defs.liveness import end_dead_runs
from r2e_assets.stages.partition import Listener
from r2e_assets.stages.results import Summary
from r2e_assets.stages.steps import worker_slots
from r2e_assets.warehouse.views import refresh_database

_launcher: Launcher
_events: SimpleQueue[tuple[str, str, int, int] | None]  # progress, and None when a partition ends


def run_partitions(home: Home, partitions: Sequence[tuple[str, str]], settings: Settings) -> list[funnel.Funnel]:
    global _launcher, _events  # the workers inherit them
    fork, jobs = multiprocessing.get_context("fork"), job_count(settings.jobs)
    _launcher, _events = Launcher(home), fork.SimpleQueue()
    worker_slots(jobs)
    for in_memory in (False, True):  # claimed here, since a worker ends without cleaning up
        home.new_scratch(in_memory)
    gc.freeze()  # Dagster's modules are many objects, and the collector would copy every page of them
    pool = ProcessPoolExecutor(max(1, min(jobs, len(partitions))), fork, _die_with_parent)
    try:
        futures = [pool.submit(_run, repo, pipeline, settings) for repo, pipeline in partitions]
        for future in futures:
            future.add_done_callback(lambda _: _events.put(None))
        with suppress(Damaged):  # whatever needs that file names it
            refresh_database(home)  # after the fork, which DuckDB's threads would not survive
        with showing_progress() as report:
            for _ in futures:
                for event in iter(_events.get, None):
                    report(*event)
        results = [_result(future, *partition) for future, partition in zip(futures, partitions, strict=True)]
        pool.shutdown()
        return results
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()
        end_dead_runs(home, _launcher.instance)


def _die_with_parent() -> None:
    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


class _Reporter(Listener):
    """Sends progress to the parent, and keeps this run's own summaries: another run may replace the stored ones."""

    def __init__(self, label: str) -> None:
        self._label = label
        self.summaries: dict[str, Summary] = {}

    def progress(self, step: str, done: int, total: int) -> None:
        _events.put((self._label, step, done, total))

    def finished(self, stage: str, summary: Summary) -> None:
        self.summaries[stage] = summary


def _run(repo: str, pipeline: str, settings: Settings) -> funnel.Funnel:
    reporter, failure = _Reporter(f"{repo} {pipeline}"), ""
    try:
        _launcher.generate(repo, pipeline, settings, reporter)
    except (UserError, Fault, OSError) as error:
        failure = str(error).partition("\n")[0]
    return funnel.of(repo, pipeline, reporter.summaries, failure)


def _result(future: Future[funnel.Funnel], repo: str, pipeline: str) -> funnel.Funnel:
    if error := future.exception():
        return funnel.Funnel(
            repo=repo, pipeline=pipeline, failure=f"{repo} {pipeline} failed: {error!r}".partition("\\n")[0][:400]
        )
    return future.result()
