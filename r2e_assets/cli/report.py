"""`r2e report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

_ROWS = 200
_SECTIONS = {
    "Datasets": "SELECT dataset, count(*) AS published FROM published_tasks GROUP BY ALL ORDER BY ALL",
    "Tasks": """
        SELECT repo, pipeline, count(DISTINCT task_id) FILTER (is_published) AS published,
            count(DISTINCT task_id) FILTER (is_published AND is_strict) AS strict,
            count(*) FILTER (is_latest AND status = 'removed' AND NOT is_published) AS removed,
            count(*) FILTER (is_latest AND status = 'rejected') AS rejected,
            count(*) FILTER (is_latest AND status = 'withdrawn') AS withdrawn
        FROM tasks GROUP BY ALL ORDER BY published DESC, repo, pipeline""",
    "Resolution rates": "FROM resolution_rates ORDER BY agent IN ('oracle', 'nop'), repo, pipeline, agent",
    "What was dropped": """
        SELECT repo, pipeline, stage, status, reason, items,
            items / sum(items) OVER (PARTITION BY repo, pipeline) AS drop_rate
        FROM funnel WHERE status <> 'kept' ORDER BY repo, pipeline, items DESC""",
    "Flaky tests": """
        SELECT repo, task_id, test, code, passes, failures, failure_rate FROM flaky_tests ORDER BY failures DESC""",
    "Untracked failures": "FROM untracked_failures ORDER BY trials DESC",
    "Diff reward components": """
        SELECT repo, component, trials, mean, stddev, corr_reward, corr_llm_judge FROM diff_components ORDER BY ALL""",
    "Judge": "FROM judge_status_rates ORDER BY ALL",
    "Latest rewards, and where they come from": """
        SELECT task_id, agent, model, reward, error, title, url
        FROM reward_lineage ORDER BY started_at DESC, trial_id""",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: R2E_HOME/report.html")


def run(args: Namespace) -> int:
    from r2e_assets.core.files import write_atomic
    from r2e_assets.core.templating import render
    from r2e_assets.storage import open_home
    from r2e_assets.warehouse import views

    home = open_home()
    with views.connect(home) as warehouse:
        sections = {title: warehouse.query(f"{sql} LIMIT {_ROWS}") for title, sql in _SECTIONS.items()}
        (totals,) = warehouse.query(
            """SELECT count(DISTINCT task_id) AS "published tasks", count(DISTINCT repo) AS repositories,
                (SELECT count(reward) FROM trials) AS rewards, (SELECT count(error) FROM trials) AS errors
            FROM published_tasks""",
        )
    path = args.out or home.root / "report.html"
    write_atomic(path, render(__package__, "report.html", totals=totals, sections=sections, most=_ROWS))
    print(path)
    return 0
