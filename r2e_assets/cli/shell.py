"""`r2e shell`."""

import sys
from argparse import ArgumentParser, Namespace

from r2e_assets.cli import attempt


def configure(parser: ArgumentParser) -> None:
    attempt.configure(parser)


def run(args: Namespace) -> int:
    from r2e_assets.rollouts.terminal import interact

    with attempt.open_rollout(args, "shell") as rollout:
        if sys.stdin.isatty():
            print(rollout.instruction, file=sys.stderr)
            print(f"This is in {attempt.INSTRUCTION} too. Your work is graded when you exit.", file=sys.stderr)
            interact(rollout.session)
        else:
            attempt.run_and_show(rollout, sys.stdin.read())
        attempt.grade_and_show(args, rollout)
    return 0
