"""`r2e report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

_ROWS = 200
_SECTIONS = {
    "Tasks": """
        SELECT repo, pipeline, count(*) FILTER (status = 'verified') AS verified, count(*) FILTER (is_strict) AS strict,
            count(*) FILTER (status = 'rejected') AS rejected, count(*) FILTER (status = 'withdrawn') AS withdrawn
        FROM tasks WHERE is_latest GROUP BY ALL ORDER BY verified DESC, repo, pipeline""",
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
    from r2e_assets.files import write_atomic
    from r2e_assets.home import open_home
    from r2e_assets.templating import render
    from r2e_assets.warehouse import views

    home = open_home()
    with views.connect(home) as connection:
        sections = {title: views.query(connection, f"{sql} LIMIT {_ROWS}") for title, sql in _SECTIONS.items()}
        (totals,) = views.query(
            connection,
            """SELECT count(DISTINCT task_id) AS "verified tasks", count(DISTINCT repo) AS repositories,
                (SELECT count(reward) FROM trials) AS rewards, (SELECT count(error) FROM trials) AS errors
            FROM tasks WHERE status = 'verified'""",
        )
    path = args.out or home.root / "report.html"
    write_atomic(path, render(__package__, "report.html", totals=totals, sections=sections, most=_ROWS))
    print(path)
    return 0
