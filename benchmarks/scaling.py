"""Each pipeline: cold, with environments cached, unchanged, at a tenth of the size, and on one core."""

from argparse import Namespace
from pathlib import Path

from benchmarks.measure import forget_tasks, generate, show


def run(args: Namespace, work: Path) -> None:
    for pipeline in args.pipeline:
        cold = generate(args.repo, pipeline, args.limit)
        show(f"{pipeline}: first run, {cold['verified']} tasks", cold["seconds"])
        show(f"{pipeline}: largest process", cold["peak_mb"], "MB")
        show(f"{pipeline}: unchanged rerun", generate(args.repo, pipeline, args.limit)["seconds"])
        timed = {}
        for limit, cores in ((args.limit, 2), (args.limit // 10, 2), (args.limit, 1)):
            forget_tasks()
            result = generate(args.repo, pipeline, limit, cores=cores)
            timed[limit, cores] = result["seconds"]
            show(f"{pipeline}: limit={limit}, {cores} cores, {result['verified']} tasks", result["seconds"])
        show(f"{pipeline}: ten times the items take", timed[args.limit, 2] / timed[args.limit // 10, 2], "x")
        show(f"{pipeline}: two cores against one", timed[args.limit, 1] / timed[args.limit, 2], "x")
