"""Lets more runs share the two slow stages of a partition whose `workers` setting is over 1.

A helper holds no lock on the partition, and writes none of its results. It claims items, and leaves what becomes of
them in the caches and the ledger, where the partition's own run finds it.
"""

from contextlib import closing

from r2e_assets.core.files import is_locked
from r2e_assets.core.home import Home
from r2e_assets.core.records import Plan
from r2e_assets.stages import mine, verify
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Results

_WORK = {"filtered_candidates": mine.proofs, "oracle_trial_results": verify.verdicts}


def open_work(home: Home, plan: Plan) -> str:
    """Names the stage, and the live run, that helpers can join now. It is empty if there is none."""
    stage, run_id = Results(home, plan.source, plan.pipeline).upcoming()
    is_open = plan.settings.workers > 1 and stage in _WORK and run_id and is_locked(home.live_runs / run_id)
    return f"{run_id}/{stage}" if is_open else ""


def help_with(partition: Partition) -> None:
    if work := _WORK.get(partition.results.upcoming()[0]):
        with closing(partition.context.sandbox):
            work(partition)
