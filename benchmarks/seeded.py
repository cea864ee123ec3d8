"""The rate, yield, size and memory of repo_mutate, at a tenth of `--limit` and then at all of it."""

import os
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import generate, show, sizes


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
