"""Reads a Harbor job's trials into the warehouse. Reading one twice adds nothing."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import read_files
from r2e_assets.core.home import Home
from r2e_assets.core.nested import value_at
from r2e_assets.tasks.identity import harbor_digest, is_intact
from r2e_assets.tasks.read import Task
from r2e_assets.warehouse import views
from r2e_assets.warehouse.parquet import Row
from r2e_assets.warehouse.rows import detail_columns, patch_columns, record_revision, test_run_of_trial, well_typed
from r2e_assets.warehouse.store import Rows, spooling_partitions
from r2e_assets.warehouse.tables import TEST_RUNS, TRIALS

UNKNOWN = "unknown"
_MAX_FILE_BYTES = 64 << 20
_BATCH = 2000
_PATCH = "artifacts/logs/artifacts/agent.patch"
_KNOWN_WORK = ("oracle", "nop")  # the task itself shows their patches
_TASK_COLUMNS = "repo, pipeline, task_id, content_hash, environment_version"


def ingest(home: Home, job: Path, labels: Mapping[str, str] | None = None) -> Counter[str]:
    """Counts the trials that were `new`, `known` already, `unfinished`, and `foreign` to our tasks."""
    folders = list(_trial_folders(job, depth=2))
    if not folders:
        raise UserError(f"{job} holds no Harbor trials: give a job's folder, such as jobs/2027-01-02__10-00-00")
    with home.lock("ingest"):  # or two at once would each find the same trial new
        for rows in spooling_partitions(home):
            rows.flush()
        with views.connect(home) as warehouse:
            stored = warehouse.query(f"SELECT harbor_digest, {_TASK_COLUMNS} FROM raw.task_revisions")
            revisions = {row.pop("harbor_digest"): row for row in stored}

            @cache
            def identify(digest: str, path: str, name: str) -> Row:
                return revisions.get(digest) or _from_folder(home, Path(path), digest, name)

            counts: Counter[str] = Counter()
            for start in range(0, len(folders), _BATCH):
                batch = folders[start : start + _BATCH]
                trials = [trial for folder in batch if (trial := _read_trial(folder, identify))]
                new = _not_stored(warehouse, trials)
                _add(home, new, labels or {})
                counts.update(new=len(new), known=len(trials) - len(new), unfinished=len(batch) - len(trials))
                counts.update(foreign=sum(not trial.row["content_hash"] for trial in trials))
    return counts


class _Trial(NamedTuple):
    folder: str
    task: Row
    row: Row


def _read_trial(folder: str, identify: Callable[[str, str, str], Row]) -> _Trial | None:
    """Returns None for a trial that has not finished."""
    result = _json(f"{folder}/result.json")
    if not result.get("id") or not any(map(result.get, ("finished_at", "verifier_result", "exception_info"))):
        return None
    digest = value_at(_json(f"{folder}/lock.json"), "task", "digest")
    task = identify(str(digest or ""), str(value_at(result, "task_id", "path") or ""), str(result.get("task_name")))
    row = _trial_row(folder, result, is_ours=bool(task.get("content_hash")))
    row |= {"task_id": task["task_id"], "content_hash": task.get("content_hash")}
    return _Trial(folder, task, row)


def _not_stored(warehouse: views.Warehouse, trials: list[_Trial]) -> list[_Trial]:
    by_id = {trial.row["trial_id"]: trial for trial in trials}
    query = "SELECT trial_id FROM raw.trials WHERE trial_id IN (SELECT unnest($ids::JSON::VARCHAR[]))"
    known = {row["trial_id"] for row in warehouse.query(query, {"ids": json.dumps(list(by_id))})}
    return [trial for trial_id, trial in by_id.items() if trial_id not in known]


def _add(home: Home, trials: list[_Trial], labels: Mapping[str, str]) -> None:
    by_partition: defaultdict[tuple[str, str], list[_Trial]] = defaultdict(list)
    for trial in trials:
        by_partition[trial.task["repo"], trial.task["pipeline"]].append(trial)
    for (repo, pipeline), own in by_partition.items():
        rows = Rows(home, repo, pipeline)
        rows.add(TRIALS, ({**trial.row, "labels": labels} for trial in own))
        rows.add(TEST_RUNS, filter(None, map(_test_run, own)))
        rows.flush()


def _test_run(trial: _Trial) -> Row | None:
    if trial.row["reward"] is None or not (tests := _json(f"{trial.folder}/verifier/test-outcomes.json")):
        return None
    return test_run_of_trial(trial.row, trial.task.get("environment_version", ""), tests)


def _trial_folders(folder: Path, depth: int) -> Iterator[str]:
    """Yields the trials in a trial's own folder, a job's, or one that holds jobs."""
    if not folder.is_dir():
        return
    if os.path.exists(f"{folder}/trial.log") or any(
        "trial_name" in _json(f"{folder}/{name}.json") for name in ("config", "result")
    ):
        yield str(folder)
    elif depth:
        for name in sorted(os.listdir(folder)):
            yield from _trial_folders(folder / name, depth - 1)


def _from_folder(home: Home, path: Path, digest: str, name: str) -> Row:
    """Identifies a task that this warehouse has not built: one that was pulled, edited, or repo2rlenv's."""
    found: dict[str, Any] = {"repo": UNKNOWN, "pipeline": UNKNOWN, "task_id": name.rpartition("/")[2]}
    with suppress(UserError, OSError):
        task = Task.read(path)
        found |= {key: str(task.meta[key])[:60] for key in ("repo", "pipeline") if key in task.meta}
        files = read_files(path) if task.is_ours else {}
        if task.is_ours and digest in ("", harbor_digest(files)) and is_intact(path, task.content_hash):
            found |= {key: task.meta[key] for key in ("repo", "content_hash", "environment_version")}
            rows = Rows(home, found["repo"], found["pipeline"])
            record_revision(rows, task, files)
            rows.flush()
    return found


def _trial_row(folder: str, result: dict[str, Any], is_ours: bool) -> dict[str, Any]:
    rewards = value_at(result, "verifier_result", "rewards")
    rewards = rewards if isinstance(rewards, dict) else {}
    reward = rewards.get("reward", next(iter(rewards.values())) if len(rewards) == 1 else None)
    if not isinstance(reward, int | float) or not math.isfinite(reward) or result.get("reward_valid") is False:
        reward = None
    failure = [value_at(result, "exception_info", key) for key in ("exception_type", "exception_message")]
    agent, patch_file = str(value_at(result, "agent_info", "name") or UNKNOWN), f"{folder}/{_PATCH}"
    has_patch = os.path.lexists(patch_file)
    if reward is not None and _was_lost(folder, result, is_patch_missing=is_ours and not has_patch):
        reward, failure = None, ["the agent's work never reached the verifier"]
    patch = _read(patch_file) if has_patch and not os.path.islink(patch_file) and agent not in _KNOWN_WORK else None
    started, finished = _time(result.get("started_at")), _time(result.get("finished_at"))
    described = {
        "model": value_at(result, "agent_info", "model_info", "name"),
        "run_id": value_at(result, "config", "job_id"),
        "sandbox": value_at(result, "config", "environment", "import_path")
        or value_at(result, "config", "environment", "type"),
        "cost_usd": value_at(result, "agent_result", "cost_usd"),
        "input_tokens": value_at(result, "agent_result", "n_input_tokens"),
        "output_tokens": value_at(result, "agent_result", "n_output_tokens"),
    }
    return {
        **well_typed(described),
        **(detail_columns(_details(f"{folder}/verifier")) if reward is not None else {}),
        "trial_id": str(result["id"]),
        "origin": "harbor",
        "agent": agent,
        **patch_columns(patch),
        "reward": reward,
        "error": None
        if reward is not None
        else ": ".join(map(str, filter(None, failure)))[:1000] or "no reward was written",
        "started_at": started,
        "seconds": (finished - started).total_seconds() if started and finished else None,
    }


def _was_lost(folder: str, result: dict[str, Any], is_patch_missing: bool) -> bool:
    """Tells whether Harbor failed to hand the agent's work to a separate verifier. It grades such a trial anyway."""
    if result.get("verifier_environment_mode") == "shared":
        return False
    try:
        entries = json.loads(_read(f"{folder}/artifacts/manifest.json"))
        statuses = [entry["status"] for entry in entries if entry["source"] == "/logs/artifacts"]
    except ValueError, TypeError, KeyError:
        return False
    return "failed" in statuses or (bool(statuses) and is_patch_missing)


def _details(folder: str) -> dict[str, Any]:
    """Reads reward-details.json, or else the result.json and reason.txt that some of repo2rlenv's graders write."""
    if details := _json(f"{folder}/reward-details.json"):
        return details
    details = _json(f"{folder}/result.json")
    statuses = details.get("statuses")
    renamed = {
        "resolved": details.get("passed"),
        "exit_code": details.get("returncode"),
        "tests_parsed": len(statuses) if isinstance(statuses, dict) else None,
    }
    details |= {name: value for name, value in renamed.items() if value is not None}
    if reason := _read(f"{folder}/reason.txt"):
        details |= {"resolved": False, "reason": reason.decode(errors="replace").strip()[:1000]}
    return details


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read() if os.fstat(file.fileno()).st_size <= _MAX_FILE_BYTES else b""
    except OSError:
        return b""


def _json(path: str) -> dict[str, Any]:
    """Returns nothing when the file is missing or cut short, as an aborted job leaves it."""
    try:
        value = json.loads(_read(path).decode("utf-8-sig", errors="replace") or "{}")
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def _time(text: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except TypeError, ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
