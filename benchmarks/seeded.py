"""The rate, yield, size and memory of repo_mutate, at a tenth of `--limit` and then at all of it."""

import json
import os
import subprocess
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import generate, show, sizes

_SMITH_CANDIDATES = 30


def run(args: Namespace, work: Path) -> None:
    made = {}
    for limit in (args.limit // 10, args.limit):
        os.environ["R2E_HOME"] = str(work / str(limit))
        made[limit] = result = generate(args.repo, "repo_mutate", limit)
        show(f"limit={limit}: {result['verified']} verified tasks, set-up included", result["seconds"])
        show("  yield", 100 * result["verified"] / limit, "%")
        show("  largest process", result["peak_mb"], "MB")
    few, many = made
    for name, folder in (("the dataset", "dataset"), ("all of R2E_HOME", "")):
        grown = sizes(work / str(many) / folder) - sizes(work / str(few) / folder)
        more = made[many]["verified"] - made[few]["verified"]
        show(f"each of {more} more tasks, in {name}", grown["bytes"] / more / 1000, "KB")
    if args.swe_smith:
        ours = 60 * made[many]["verified"] / made[many]["seconds"]
        show("r2e: verified tasks a minute", ours, "")
        show("r2e: times SWE-smith's rate", ours / _smith_rate(args, work), "x")


def _smith_rate(args: Namespace, work: Path) -> float:
    script = [args.swe_smith.resolve() / "bin/python", Path(__file__).with_name("smith.py")]
    done = subprocess.run([*script, args.repo, str(_SMITH_CANDIDATES)], cwd=work, capture_output=True, check=True)
    result = json.loads(done.stdout.splitlines()[-1])
    rate: float = 60 * result["verified"] / result["seconds"]
    show(f"SWE-smith: tasks a minute ({result['verified']} of {_SMITH_CANDIDATES} candidates)", rate, "")
    return rate
