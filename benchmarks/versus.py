"""Seconds for each verified commit_runtime task: ours, and repo2rlenv's with Harbor's oracle check.

Both sides are timed on a second run, with their environments built. It needs Docker and `harbor`.
"""

import json
import os
import subprocess
from argparse import Namespace
from pathlib import Path

from benchmarks import bare
from benchmarks.measure import command_seconds, forget_tasks, generate, show

_SAME_WORK = ("--pipeline-opt", "p2p=touched", "--pipeline-opt", "strength=off")


def run(args: Namespace, work: Path) -> None:
    theirs = _reference(args, work) if args.reference else None
    for sandbox in args.sandbox:
        cold = generate(args.repo, "commit_runtime", args.limit, "--sandbox", sandbox, *_SAME_WORK)
        show(f"r2e, {sandbox}: first run, on the same work", cold["seconds"])
        for label, flags in (("the same work", _SAME_WORK), ("every check", ())):
            forget_tasks()
            warm = generate(args.repo, "commit_runtime", args.limit, "--sandbox", sandbox, *flags)
            each = warm["seconds"] / warm["verified"]
            show(f"r2e, {sandbox}, {label}: each of {warm['verified']} verified tasks", each)
            if theirs:
                show(f"r2e, {sandbox}, {label}: times the reference's rate", theirs / each, "x")
        if sandbox == "bubblewrap":
            show("r2e: unchanged rerun", generate(args.repo, "commit_runtime", args.limit)["seconds"])
            kilobytes = int(subprocess.check_output(["du", "-sk", os.environ["R2E_HOME"]]).split()[0])
            show("r2e: all of R2E_HOME, for each task", kilobytes / 1000 / warm["verified"], "MB")
            show("five plain pytest runs, for each task", bare.seconds_for_each_task())
        forget_tasks()


def _reference(args: Namespace, work: Path) -> float:
    script = [Path(__file__).with_name("reference.sh"), args.reference, args.repo]
    command_seconds(*script, 10, work / "bootstrap")
    emitting = command_seconds(*script, args.limit, work / "theirs")
    checking = command_seconds(
        "harbor", "run", "-p", work / "theirs", "-a", "oracle", "-n", 2, "-y", "-q", "-o", work / "jobs"
    )
    results = [json.loads(path.read_bytes())["verifier_result"] for path in work.glob("jobs/*/*/result.json")]
    verified = sum(bool(result) and result["rewards"]["reward"] == 1 for result in results)
    show(f"repo2rlenv: each of {len(results)} emitted tasks", emitting / len(results))
    show(f"repo2rlenv: Harbor's oracle check of each ({verified} pass)", checking / len(results))
    # As if all had passed, which is the reading most in its favour.
    return (emitting + checking) / len(results)
