"""A whole rollout through `Rollout`, our Harbor environment and Harbor on Docker; and what many rollouts cost.

It needs Docker, and a `harbor` that has r2e beside it.
"""

import json
import os
import statistics
import subprocess
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import generate, seconds, show
from r2e_assets.rollouts import Rollout
from r2e_assets.tasks.read import task_folders

OURS = "r2e_assets.harbor:Sandbox"
_COMMANDS = [
    "pwd",
    "ls",
    "git log --oneline",
    "git ls-files | head -50",
    "git grep -c import | head",
    "head -40 $(git ls-files | head -1)",
    "python --version",
    "echo note >/tmp/note",
    "cat /tmp/note",
]
_TASKS = 10
_OPEN_AT_ONCE = 64
_IN_A_ROW, _AT_ONCE = 1000, 8


def run(args: Namespace, work: Path) -> None:
    made = generate(args.repo, "commit_runtime", args.limit, "--pipeline-opt", "p2p=touched")
    tasks = task_folders(Path(made["out"]))
    for task in (spread := tasks[:: max(1, len(tasks) // _TASKS)][:_TASKS]):
        Rollout(task).close()
    latency(spread)
    side_by_side(spread, work)
    many_open(spread)
    many_in_a_row(spread)


def applying(patch: str) -> str:
    return f"git apply --whitespace=nowarn <<'END_OF_PATCH'\n{patch}END_OF_PATCH"


def through_rollout(task: Path, commands: list[str], sandbox: str = "bubblewrap") -> float:
    with Rollout(task, sandbox) as rollout:
        for command in commands:
            rollout.exec(command)
        return rollout.grade().reward


def through_harbor(commands: dict[Path, list[str]], env: str, job: Path, at_once: int = 1) -> dict[str, Any]:
    """Returns each task's result.json, by the task's name."""
    config = job.with_suffix(".json")
    config.write_text(json.dumps({"tasks": [{"path": str(task)} for task in commands]}))
    variables = {"PYTHONPATH": str(Path(__file__).parents[1]), "HARBOR_TELEMETRY": "0"}
    variables["R2E_TEST_COMMANDS"] = json.dumps({task.name: own for task, own in commands.items()})
    command = ["harbor", "run", "-c", config, "-a", "tests.support.script_agent:Script", "--env", env, "-y", "-q"]
    command += ["-n", at_once, "-o", job.parent, "--job-name", job.name]
    subprocess.run(list(map(str, command)), env=os.environ | variables, check=True, capture_output=True)
    results = [json.loads(path.read_bytes()) for path in job.glob("*/result.json")]
    return {Path(each["task_id"]["path"]).name: each for each in results}


def latency(tasks: list[Path]) -> None:
    opening, running = [], []
    for task in tasks * 5:
        start = time.perf_counter()
        with Rollout(task) as rollout:
            opening.append(time.perf_counter() - start)
            running.append(seconds(lambda: rollout.exec("true"), 21))
    show("opening a rollout", 1000 * statistics.median(opening), "ms")
    show("exec of `true`", 1000 * statistics.median(running), "ms")


def side_by_side(tasks: list[Path], work: Path) -> None:
    """Each rollout is nine short commands, one that applies the gold patch, and the grading. One runs at a time."""
    commands = {task: [*_COMMANDS, applying((task / "solution/patch.diff").read_text())] for task in tasks}
    taken: dict[str, list[float]] = {}
    for env in ("docker", OURS):
        through_harbor(commands, env, work / f"warm-{len(taken)}", at_once=2)
        results = through_harbor(commands, env, work / f"timed-{len(taken)}")
        assert all(each["verifier_result"]["rewards"]["reward"] == 1 for each in results.values())
        taken[f"Harbor on {env}"] = [_trial_seconds(results[task.name]) for task in tasks]
    for sandbox in ("bubblewrap", "docker"):
        assert all(through_rollout(task, own, sandbox) == 1 for task, own in commands.items())
        attempts = (partial(through_rollout, task, own, sandbox) for task, own in commands.items())
        taken[f"Rollout on {sandbox}"] = list(map(seconds, attempts))
    theirs = taken["Harbor on docker"]
    for name, own in taken.items():
        show(f"{name}: a rollout", statistics.mean(own))
        show("  times the rate of Harbor on Docker", sum(theirs) / sum(own), "x")
        ratios = [one / other for one, other in zip(theirs, own, strict=True)]
        for which in (min, statistics.median, max):
            show(f"  the {which.__name__} of that over tasks", which(ratios), "x")


def _trial_seconds(result: dict[str, Any]) -> float:
    """Harbor's own start-up is left out."""
    return (
        datetime.fromisoformat(result["finished_at"]) - datetime.fromisoformat(result["started_at"])
    ).total_seconds()


def many_open(tasks: list[Path]) -> None:
    """Counts all of the machine's memory, the kernel's included."""
    before = _available_mb()
    with ExitStack() as opened:
        for number in range(_OPEN_AT_ONCE):
            rollout = opened.enter_context(Rollout(tasks[number % len(tasks)]))
            for command in _COMMANDS:
                rollout.exec(command)
        show(f"{_OPEN_AT_ONCE} open rollouts", before - _available_mb(), "MB")


def many_in_a_row(tasks: list[Path]) -> None:
    rounds = 5
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for done in range(_IN_A_ROW // rounds, _IN_A_ROW + 1, _IN_A_ROW // rounds):
            chosen = [tasks[number % len(tasks)] for number in range(_IN_A_ROW // rounds)]
            start = time.perf_counter()
            assert not any(pool.map(through_rollout, chosen, [[*_COMMANDS, "sleep 600 &"]] * len(chosen)))
            show(f"after {done}: rollouts a second", len(chosen) / (time.perf_counter() - start), "")
            for name, value in _usage().items():
                show(f"  {name}", value, "")


def _usage() -> dict[str, float]:
    home = Path(os.environ["R2E_HOME"])
    return {
        "this process's MB": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20,
        "the machine's available MB": _available_mb(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "the machine's processes": sum(os.path.exists(each / "exe") for each in Path("/proc").glob("[0-9]*")),
        "files, but for rows": sum(
            each.suffix != ".parquet" for root in (home, Path("/dev/shm")) for each in root.rglob("*")
        ),
    }


def _available_mb() -> float:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) / 1024
