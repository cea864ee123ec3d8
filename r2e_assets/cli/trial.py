"""`r2e trial`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing

from r2e_assets.cli import attempt, flags
from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.patch_text import NOT_A_PATCH, problem_with, tidied
from verifier.patch import Patch


def configure(parser: ArgumentParser) -> None:
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--agent", choices=["oracle", "nop"], default="oracle", help="default: oracle")
    who.add_argument("--patch", metavar="FILE", help="grade this patch as the agent's work")
    who.add_argument("--run", dest="command", metavar="COMMAND", help="run this in the task, as the agent")
    attempt.configure(parser)


def run(args: Namespace) -> int:
    if args.command is None:
        _grade_given_work(args)
    else:
        with attempt.open_rollout(args, "command") as rollout:
            attempt.run_and_show(rollout, args.command)
            attempt.grade_and_show(args, rollout)
    return 0


def _grade_given_work(args: Namespace) -> None:
    from r2e_assets.core.files import read_files
    from r2e_assets.sandbox import open_sandbox
    from r2e_assets.sandbox.environment import Environment
    from r2e_assets.sandbox.failures import BuildFailed
    from r2e_assets.storage import open_home
    from r2e_assets.tasks.identity import has_hash
    from r2e_assets.tasks.read import Task
    from r2e_assets.tasks.trial import run_trial
    from r2e_assets.warehouse.rows import record_revision, record_trial
    from r2e_assets.warehouse.store import Rows

    task = Task.read(args.task)
    environment = Environment.read(task.folder / "environment")
    agent, patch = ("patch", _well_formed_patch(args.patch)) if args.patch else (args.agent, b"")
    env, home = attempt.verifier_env(args), open_home()
    try:
        with closing(open_sandbox(args.sandbox, home)) as sandbox, sandbox.image(environment) as image:
            trial = run_trial(image, task, agent, patch, env)
    except BuildFailed as failure:
        print(failure.log, file=sys.stderr)
        raise Fault("the task's image did not build") from None
    if has_hash(files := read_files(task.folder), task.content_hash):  # an edited task's reward says nothing of it
        named = trial.replace(agent=attempt.agent_name(args, agent) if args.patch else agent, labels=dict(args.label))
        rows = Rows(home, task.meta["repo"], task.meta["pipeline"])
        record_revision(rows, task, files)
        record_trial(rows, task, named, "trial")
        rows.flush()
    for text in filter(None, [trial.note, args.log and trial.log]):
        print(text, file=sys.stderr)
    if trial.error:
        raise Fault(trial.error)
    attempt.show_reward(trial.reward, trial.details)


def _well_formed_patch(path: str) -> bytes:
    """Refuses a text that was damaged on its way, so that it is not stored as the agent's failure."""
    patch = tidied(flags.read_patch(path))
    if (problem := problem_with(patch, Patch(patch).valid)) not in ("", NOT_A_PATCH):
        raise UserError(f"{path} is not a well-formed patch: {problem}")
    return patch
