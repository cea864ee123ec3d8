"""`r2e trial`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import Fault


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", type=Path, metavar="TASK_DIR")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--agent", choices=["oracle", "nop"], default="oracle", help="default: oracle")
    who.add_argument("--patch", metavar="FILE", help="grade this patch as the agent's work")
    parser.add_argument(
        "--ve",
        action="append",
        default=[],
        type=flags.key_value,
        metavar="KEY=VALUE",
        help="a variable for the verifier",
    )
    parser.add_argument("--log", action="store_true", help="print the verifier's output on standard error")
    flags.add_sandbox(parser, jobs=False)
    flags.add_model(parser, "the diff reward's judge")


def run(args: Namespace) -> int:
    from r2e_assets.sandbox import open_sandbox
    from r2e_assets.sandbox.environment import Environment
    from r2e_assets.sandbox.failures import BuildFailed
    from r2e_assets.storage import open_home
    from r2e_assets.tasks.identity import is_intact
    from r2e_assets.tasks.read import Task
    from r2e_assets.tasks.trial import run_trial
    from r2e_assets.warehouse.rows import record_revision, record_trial
    from r2e_assets.warehouse.store import Rows

    task = Task.read(args.task)
    environment = Environment.read(task.folder / "environment")
    agent, patch = ("patch", flags.read_patch(args.patch)) if args.patch else (args.agent, b"")
    env = {**({} if (task.folder / "tests/config.json").exists() else flags.verifier_env(args)), **dict(args.ve)}
    home = open_home()
    try:
        with closing(open_sandbox(args.sandbox, home)) as sandbox, sandbox.image(environment) as image:
            trial = run_trial(image, task, agent, patch, env)
    except BuildFailed as failure:
        print(failure.log, file=sys.stderr)
        raise Fault("the task's image did not build") from None
    if is_intact(task.folder, task.content_hash):  # an edited task's reward says nothing about that revision
        rows = Rows(home, task.meta["repo"], task.meta["pipeline"])
        record_revision(rows, task)
        record_trial(rows, task, trial, "trial")
        rows.flush()
    for text in filter(None, [trial.note, args.log and trial.log]):
        print(text, file=sys.stderr)
    if trial.error:
        raise Fault(trial.error)
    print(json.dumps({"reward": trial.reward, "details": trial.details}, indent=2))
    return 0
