"""Upgrades a home from format 1 to format 2. Each step can be run again, from wherever a kill stopped it.

Task folders and datasets are not changed: a task carries its own verifier, and is read as it is.
"""

import gzip
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from r2e_assets.core import cache
from r2e_assets.core.errors import UserError
from r2e_assets.core.files import remove_tree, write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Plan
from r2e_assets.core.stage_records import STAGES, BuiltTask, Label
from r2e_assets.datasets.folder import withdrawn_tasks
from r2e_assets.datasets.manifest import Manifest
from r2e_assets.evidence.outcomes import flaky_among
from r2e_assets.git import naming
from r2e_assets.stages.partition import dataset_folder
from r2e_assets.stages.results import Results, Summary
from r2e_assets.warehouse import parquet
from r2e_assets.warehouse.ledger import mark_flaky, read_ledger, record_events
from r2e_assets.warehouse.store import Rows, spooling_partitions, stored_files
from r2e_assets.warehouse.tables import LEDGER, MODEL_CALLS, STAGE_ITEMS, TASK_REVISIONS, TEST_RUNS, TRIALS, Table

_VERDICTS = Table(
    "verdicts",
    "",
    "verdict_id",
    {
        **dict.fromkeys(("verdict_id", "content_hash", "task_id", "origin", "sandbox", "reason", "log"), "VARCHAR"),
        **dict.fromkeys(("oracle_reward", "nop_reward"), "DOUBLE"),
        "passed": "BOOLEAN",
        "decided_at": "TIMESTAMP",
    },
)
_AS_ENTRIES = """
SELECT DISTINCT ON (verdict_id)
    repo, pipeline, verdict_id AS entry_id, 'verdict' AS event, task_id, content_hash, reason, origin, sandbox, log,
    [
        {'name': 'oracle', 'passed': oracle_reward = 1, 'value': oracle_reward},
        {'name': 'nop', 'passed': nop_reward = 0, 'value': nop_reward}
    ] AS checks,
    decided_at AS recorded_at
"""


def upgrade(home: Home) -> None:
    _verdicts_to_ledger(home)
    _files_to_segments(home)
    _mark_flaky_tests(home)
    plans = list(filter(None, (_upgrade_plan(path) for path in sorted(home.partitions.glob("*/*/plan.json")))))
    _upgrade_stage_results(home, plans)
    _note_last_commits(home, plans)
    _record_placements(
        home, {home.dataset, home.root / "demo", *(dataset_folder(home, each.settings) for each in plans)}
    )
    _remove_leftovers(home)


def _rows_named(home: Home, name: str) -> Rows:
    return Rows(home, *map(unquote, name.split("+")))


def _verdicts_to_ledger(home: Home) -> None:
    """Each verdict.json has a row too, or one in the spool, so the rows alone are read."""
    old = home.warehouse / _VERDICTS.name
    stored = {path.stem: path for path in old.glob("*+*.parquet")}
    spooled: defaultdict[str, list[Path]] = defaultdict(list)
    for path in home.warehouse.glob(f"spool/*/{_VERDICTS.name}.*.json"):
        spooled[path.parent.name].append(path)
    for name in {*stored, *spooled}:
        files = [stored[name]] if name in stored else []
        target = _rows_named(home, name).segment(LEDGER, 0)
        # Once it is written, only the removal of its sources is left to do.
        if not target.exists():
            parts = [parquet.select_parquet(files)] if files else []
            parts += [parquet.select_json(_VERDICTS, spooled[name])] if spooled[name] else []
            entries = f"{_AS_ENTRIES} FROM ({' UNION ALL BY NAME '.join(parts)})"
            with parquet.naming_damage([*files, *spooled[name]]):
                parquet.write_parquet(home, f"({parquet.no_rows(LEDGER)}) UNION ALL BY NAME {entries}", target)
        for path in [*files, *spooled[name]]:
            path.unlink()
    remove_tree(old)


def _files_to_segments(home: Home) -> None:
    """A partition's one file becomes its first segment, with the new columns. Spooled rows may be in it already."""
    for table in (TASK_REVISIONS, TRIALS, TEST_RUNS, MODEL_CALLS):
        for path in stored_files(home, table):
            if path.stem.count("+") == 1:
                rows = _rows_named(home, path.stem)
                rows.claim(table, 0)
                with parquet.naming_damage([path]):
                    widened = f"({parquet.no_rows(table)}) UNION ALL BY NAME {parquet.select_parquet([path])}"
                    parquet.write_parquet(home, widened, rows.segment(table, 0))
                path.unlink()
        (home.warehouse / table.name / "empty.parquet").unlink(missing_ok=True)  # it has the old columns
    for rows in spooling_partitions(home):
        rows.flush()


def _mark_flaky_tests(home: Home) -> None:
    if not (files := stored_files(home, TASK_REVISIONS)):
        return
    query = f"SELECT repo, pipeline, task_id, unstable_tests FROM ({parquet.select_parquet(files)})"
    with parquet.naming_damage(files):
        found = parquet.cursor().execute(f"{query} WHERE cardinality(unstable_tests) > 0").fetchall()
    for repo, pipeline, task_id, unstable in found:
        mark_flaky(Rows(home, repo, pipeline), task_id, flaky_among(unstable))
    for rows in spooling_partitions(home):
        rows.flush()


def _upgrade_plan(path: Path) -> Plan | None:
    """Drops the fields that are now in the first stage's summary. A damaged plan is named when it is next used."""
    try:
        fields = {name: value for name, value in json.loads(path.read_bytes()).items() if name in Plan.model_fields}
        plan = Plan.model_validate(fields)
    except ValueError:
        return None
    write_atomic(path, plan.model_dump_json())
    return plan


def _upgrade_stage_results(home: Home, plans: list[Plan]) -> None:
    """Keeps each stage's summary and rows, and the tasks that the last three hand on.

    What the first three handed on has no counterpart, and is worked out again by the next run.
    """
    for plan in plans:
        results, name = Results(home, plan.source, plan.pipeline), Rows(home, plan.source.name, plan.pipeline).name
        completed = {}
        for stage in STAGES:
            old_rows = home.warehouse / STAGE_ITEMS.name / f"{name}.{stage}.parquet"
            if old_rows.exists():
                old_rows.rename(results.rows_file(stage))
            try:
                completed[stage] = _upgrade_stage(results, plan, stage)
            except FileNotFoundError, ValueError, LookupError:
                break  # the run ended before this stage, or what it left is damaged
        cache.store(results.folder / "completed.json", completed)
        results.update_funnel(always=True)
        for path in results.folder.glob("*.jsonl"):
            path.unlink()
    for path in stored_files(home, STAGE_ITEMS):
        if path.stem.endswith(tuple(f".{stage}" for stage in STAGES)):
            path.unlink()


def _upgrade_stage(results: Results, plan: Plan, stage: str) -> str:
    """Returns the id of the run that did the stage."""
    fields: dict[str, Any] = json.loads((results.folder / f"{stage}.json").read_bytes())
    if not parquet.is_whole(results.rows_file(stage)):
        raise ValueError
    if "summary" not in fields:
        if stage in STAGES[3:]:
            items = map(json.loads, (results.folder / f"{stage}.jsonl").read_bytes().splitlines())
            tasks = (BuiltTask(**{name: item[name] for name in Label.model_fields}, **item["task"]) for item in items)
            lines = "".join(f"{task.model_dump_json()}\n" for task in tasks)
            write_atomic(results.records_file(stage), gzip.compress(lines.encode()))
        counts = {name: fields[name] for name in ("kept", "skipped", "errors", "version")}
        results.store_summary(stage, Summary(**counts, dropped={}))
    query = f"SELECT coalesce(any_value(run_id), '') FROM ({parquet.select_parquet([results.rows_file(stage)])})"
    return str(parquet.cursor().execute(query).fetchall()[0][0])


def _note_last_commits(home: Home, plans: list[Plan]) -> None:
    """Lets a clone with no origin be known again after it has moved."""
    for plan in plans:
        with suppress(UserError):
            if (source := naming.lookup(home, plan.source.name)) and not source.site:
                naming.save(home, source.replace(last_commit=plan.head))


def _record_placements(home: Home, folders: set[Path]) -> None:
    ledger = read_ledger(home)
    for folder in sorted(folders):
        with suppress(UserError):  # one whose manifest is lost is recorded when that is written again
            held = [entry.content_hash for entry in (Manifest.read(folder) or Manifest()).tasks]
            held += [task.content_hash for task in withdrawn_tasks(folder)]
            name = home.dataset_name(folder)
            new = set(held) - set(ledger.placements.get(name, {}).values())
            record_events(home, "published", filter(None, map(ledger.revisions.get, new)), name)


def _remove_leftovers(home: Home) -> None:
    for path in home.tasks.glob("*/verdict.json"):
        path.unlink()
    remove_tree(home.cache / "items")
    for path in home.cache.glob("locks/*"):
        if cache.load(path, dict[str, str]) is None:  # a lock step that failed, perhaps only by a time-out
            path.unlink()
