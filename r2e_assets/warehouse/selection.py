"""Chooses verified tasks for a dataset."""

from collections.abc import Sequence
from typing import Any

from r2e_assets.home import Home
from r2e_assets.warehouse import views

# Each repository gives its newest task, then its second newest, and so on. So the cap binds only as long as the
# total can be met within it; past that, the others top up evenly.
_CHOICE = """
WITH eligible AS (
    SELECT * FROM tasks
    WHERE status = 'verified' AND ($difficulty = [] OR list_contains($difficulty, difficulty))
        AND (is_strict OR NOT $strict) AND content_hash IN (SELECT unnest($stored)) AND ({condition}
        )
    QUALIFY row_number() OVER (PARTITION BY task_id ORDER BY built_at DESC) = 1
)
SELECT task_id, content_hash, repo, row_number() OVER (PARTITION BY repo ORDER BY committed_at DESC, task_id) AS turn
FROM eligible
QUALIFY $total IS NOT NULL OR $per_repo IS NULL OR turn <= $per_repo
ORDER BY turn, repo
LIMIT $total
"""


def choose(
    home: Home, total: int | None, per_repo: int | None, difficulty: Sequence[str], strict: bool, condition: str
) -> list[dict[str, Any]]:
    """`condition` is SQL over the `tasks` view."""
    values = {"total": total, "per_repo": per_repo, "difficulty": list(difficulty), "strict": strict}
    with views.connect(home) as connection:
        # A task that was only pulled has a row too, but its files are not here.
        known = views.query(connection, "SELECT task_id, content_hash FROM raw.task_revisions")
        stored = [row["content_hash"] for row in known if home.task(row["task_id"], row["content_hash"]).exists()]
        return views.query(connection, _CHOICE.format(condition=condition or "true"), {**values, "stored": stored})
