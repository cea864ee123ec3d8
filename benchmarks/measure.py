"""Timing, shared by the suites."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

R2E = str(Path(sys.executable).with_name("r2e"))


def show(name: str, value: float, unit: str = "s") -> None:
    print(f"{name:72} {value:10.3f} {unit}", flush=True)


def seconds(work: Callable[[], object], times: int = 1) -> float:
    """The median."""
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def command_seconds(*command: object, times: int = 1) -> float:
    return seconds(lambda: subprocess.run(list(map(str, command)), capture_output=True, check=True), times)


def generate(repo: Path, pipeline: str, limit: int, *flags: str, cores: int = 0) -> dict[str, Any]:
    """Adds `seconds` and the largest process's `peak_mb` to what `r2e generate --json` prints."""
    command = [R2E, "generate", "--repo", str(repo), "--pipeline", pipeline, "--pipeline-opt", f"limit={limit}"]
    command += ["--network", "offline", "--sandbox", "bubblewrap", "--json", *flags]
    pinned = ["taskset", "-c", f"0-{cores - 1}"] if cores else []
    start = time.perf_counter()
    with subprocess.Popen([*pinned, *command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        result: dict[str, Any] = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return {**result, "seconds": time.perf_counter() - start, "peak_mb": usage.ru_maxrss / 1024}


def forget_tasks() -> None:
    """Leave only the mirror, the locks and the environments."""
    for name in ("tasks", "dataset", "cache/steps", "cache/runs", "warehouse"):
        shutil.rmtree(Path(os.environ["R2E_HOME"], name), ignore_errors=True)
    for result in Path(os.environ["R2E_HOME"], "cache/environments").glob("audit-*"):
        result.unlink()


def sizes(folder: Path) -> Counter[str]:
    """Counts a file with several links once."""
    found = {(each := path.lstat()).st_ino: (path.is_file(), each) for path in folder.rglob("*")}
    return Counter(
        bytes=sum(each.st_size for is_file, each in found.values() if is_file),
        blocks=sum(each.st_blocks * 512 for _, each in found.values()),
    )
