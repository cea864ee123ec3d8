"""Chooses verified tasks for a dataset."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.datasets import projection
from r2e_assets.warehouse import views
from r2e_assets.warehouse.ledger import read_ledger

# Each repository gives its newest task, then its second newest, and so on. So the cap binds only as long as the
# total can be met within it; past that, the others top up evenly.
_CHOICE = """
WITH eligible AS (
    SELECT * FROM tasks
    WHERE status = 'verified' AND ($difficulty = [] OR list_contains($difficulty, difficulty))
        AND ($min_strength IS NULL OR strength >= $min_strength)
        AND (is_strict OR NOT $strict) AND content_hash IN (SELECT unnest($stored::JSON::VARCHAR[])) AND ({condition}
        )
    QUALIFY row_number() OVER (PARTITION BY task_id ORDER BY is_latest DESC, built_at DESC) = 1
)
SELECT task_id, content_hash, repo, row_number() OVER (PARTITION BY repo ORDER BY committed_at DESC, task_id) AS turn
FROM eligible
QUALIFY $total IS NOT NULL OR $per_repo IS NULL OR turn <= $per_repo
ORDER BY turn, repo
LIMIT $total
"""


def choose(
    home: Home,
    total: int | None,
    per_repo: int | None,
    difficulty: Sequence[str],
    strict: bool,
    condition: str,
    min_strength: float | None = None,
) -> list[dict[str, Any]]:
    """Returns the chosen revisions. `condition` is SQL over the `tasks` view."""
    # A task that was only run or ingested has a row too, but its files are not here.
    stored = [
        standing.content_hash
        for standing in read_ledger(home).revisions.values()
        if standing.may_be_published and home.task(standing.task_id, standing.content_hash).exists()
    ]
    values: dict[str, Any] = {"total": total, "per_repo": per_repo, "difficulty": list(difficulty), "strict": strict}
    values |= {"min_strength": min_strength, "stored": json.dumps(stored)}
    with views.connect(home) as warehouse:
        return warehouse.query(_CHOICE.format(condition=condition or "true"), values)


def hold_only(home: Home, folder: Path, chosen: Mapping[str, str]) -> None:
    """Makes the folder hold just these revisions, given by task id."""
    with projection.editing(home, folder) as selected:
        unwanted = [entry for entry in selected.dataset.entries.values() if entry.id not in chosen]
        if any(not home.task(entry.id, entry.content_hash).exists() for entry in unwanted):
            raise UserError(f"{folder} holds tasks that this R2E_HOME has no copy of: choose another folder")
        for task_id, content_hash in chosen.items():
            selected.publish(task_id, content_hash)
        for entry in unwanted:
            if not selected.ledger.why_out(entry.id, entry.content_hash):  # one that is out is withdrawn instead
                selected.dataset.remove(entry.id)
