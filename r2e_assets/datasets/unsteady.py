"""Withdraws the stored revisions that grade a test which has since been found to be flaky."""

from collections.abc import Collection
from contextlib import suppress

from r2e_assets.core import cache
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest
from r2e_assets.core.home import Home
from r2e_assets.datasets.adopt import rows_of
from r2e_assets.tasks import gate
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.ledger import read_ledger, record_verdict


def withdraw_unsteady(home: Home, repo: str, flaky: Collection[str]) -> None:
    """Looks once for each set of flaky tests. The gate makes the same check of every revision that comes later."""
    done = home.cached("steps", f"unsteady/{digest(repo, sorted(flaky))}")
    if not flaky or cache.load(done, bool):
        return
    for standing in read_ledger(home, repo).revisions.values():
        if not standing.may_be_published:
            continue
        with suppress(UserError):  # a copy that cannot be read cannot be published either
            task = Task.read(home.task(standing.task_id, standing.content_hash))
            if (config := task.test_config) and not (check := gate.steadiness_check(config, flaky)).passed:
                record_verdict(rows_of(home, task), task, gate.verdict_of(standing.sandbox or "", [check]), "flaky")
    cache.store(done, True)
