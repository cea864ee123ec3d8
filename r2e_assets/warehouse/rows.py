"""Turns task revisions, trials and test runs into warehouse rows."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from r2e_assets.core.files import read_files
from r2e_assets.core.records import Recipe, Trial
from r2e_assets.tasks.identity import harbor_digest
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse.parquet import Row
from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import DETAILS, DIFF_COMPONENTS, TASK_REVISIONS, TEST_RUNS, TRIALS

MAX_STORED_PATCH_BYTES = 2 << 20
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "BOOLEAN": (bool,),
    "BIGINT": (int,),
    "DOUBLE": (int, float),
    "VARCHAR": (str,),
    "VARCHAR[]": (list,),
}


def record_revision(rows: Rows, task: Task, files: Mapping[str, bytes] | None = None, **more: Any) -> None:
    """`more` is what only the task's builder knows."""
    rows.add(TASK_REVISIONS, [{**revision_row(task, files or read_files(task.folder)), **more}])


def revision_row(task: Task, files: Mapping[str, bytes]) -> Row:
    """Reads the row from the task's files, so that a pulled task has one too."""
    meta = task.meta
    recipe = Recipe.model_validate_json(files["environment/recipe.json"])
    return {
        **{
            name: meta[name]
            for name in (
                "content_hash",
                "network",
                "instruction_source",
                "environment_version",
                "verifier_version",
                "reward_kinds",
            )
        },
        **{
            name: meta["reward_calibration"].get(name)
            for name in ("difficulty", "loc_changed", "f2p_count", "p2p_count", "strength", "variants")
        },
        "harbor_digest": harbor_digest(files),
        "task_id": task.id,
        "item": task.id.rpartition("-")[2],
        "title": task.table("task")["description"],
        "url": meta.get("reference"),
        "base_commit": meta["ref"],
        "head_commit": meta["head"],
        "committed_at": meta["built_at"],
        "built_at": datetime.now(UTC),
        "instruction": files["instruction.md"].decode(),
        "r2e_version": meta["pipeline_version"],
        "runtime": f"{recipe.runtime} {recipe.version}".strip(),
        "unstable_tests": meta[meta["pipeline"]].get("unstable_tests"),
        "survivors": meta[meta["pipeline"]].get("survivors"),
    }


def record_trial(rows: Rows, task: Task, trial: Trial, origin: str, run_id: str = "", is_intact: bool = True) -> None:
    """The trial of an edited task gets no content hash, since its reward says nothing about that revision."""
    row = trial.model_dump(include={"agent", "model", "labels", "sandbox", "reward", "error", "seconds", "started_at"})
    row |= {
        "trial_id": trial.id,
        "task_id": task.id,
        "content_hash": task.content_hash if is_intact else None,
        "origin": origin,
        "run_id": run_id,
        **patch_columns(trial.patch),
    }
    rows.add(TRIALS, [{**row, **detail_columns(trial.details)}])
    if trial.tests and is_intact:
        environment = task.meta.get("environment_version", "")
        rows.add(TEST_RUNS, [test_run_of_trial(row, environment, trial.tests)])


def patch_columns(patch: bytes | None) -> Row:
    if patch is None:
        return {}
    text = patch.decode(errors="replace") if len(patch) <= MAX_STORED_PATCH_BYTES else None
    return {"patch": text, "patch_hash": hashlib.sha256(patch).hexdigest()}


def detail_columns(details: Mapping[str, Any] | None) -> Row:
    """Spreads reward details over columns. Other programs write them too, so a value of a wrong type is left out."""
    if not details:
        return {}
    flat = {name: details[name] for name in DETAILS if name in details}
    for field, prefix in (("components", ""), ("weights", "weight_")):
        if isinstance(values := details.get(field), dict):
            flat |= {prefix + name: values.get(name) for name in DIFF_COMPONENTS}
    return {**well_typed(flat), "details": details}


def well_typed(row: Row) -> Row:
    return {name: value for name, value in row.items() if type(value) in _PYTHON_TYPES[TRIALS.own_columns[name]]}


def test_run_of_trial(trial: Row, environment: str, tests: Mapping[str, str]) -> Row:
    run = test_run_row(trial["trial_id"], trial["task_id"], environment, trial["agent"], trial["started_at"], tests)
    return {**run, "patch_hash": trial.get("patch_hash")}


def test_run_row(run_id: str, task_id: str, environment: str, phase: str, at: Any, tests: Mapping[str, str]) -> Row:
    return {
        "test_run_id": run_id,
        "task_id": task_id,
        "environment_version": environment,
        "phase": phase,
        "started_at": at,
        "passed": [test for test, outcome in tests.items() if outcome == "passed"],
        "not_passed": [{"test": test, "outcome": outcome} for test, outcome in tests.items() if outcome != "passed"],
    }
