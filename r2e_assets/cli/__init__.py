"""The `r2e` command. A command's module is imported only when it runs, so that start-up stays quick."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from r2e_assets.core.errors import Fault, UserError
from verifier import VerifierFault

COMMANDS = {
    "demo": "take a small sample repository through all six assets",
    "generate": "turn repositories into verified tasks",
    "select": "copy a choice of verified tasks into a dataset folder",
    "score": "print the diff reward of a patch against an oracle",
    "trial": "run one task as oracle, as no-op, with a patch or with a command",
    "shell": "open a shell in a task, in the agent's place, and grade the work on exit",
    "validate": "check a task or a dataset, without running it",
    "reverify": "run a dataset's trials again, and withdraw tasks that fail",
    "review": "reject a task, or undo that",
    "ingest": "read a Harbor job's results into the warehouse",
    "push": "put a dataset's verified tasks on the Hugging Face Hub",
    "pull": "copy a dataset from the Hugging Face Hub",
    "query": "run SQL on the warehouse",
    "report": "write a page of the warehouse's main figures",
    "ui": "open Dagster's UI",
    "doctor": "check that this machine has what r2e needs",
    "clean": "free the caches' disk space",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"r2e: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # at the default, a fifth of the time that Dagster takes to import goes to the collector
    argv = sys.argv[1:] if argv is None else argv
    parser = Parser(prog="r2e", description="Turns git repositories into verified Harbor tasks.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if "run" not in args:
        print(import_module("importlib.metadata").version("r2e") if args.version else parser.format_help())
        return 0
    try:
        return int(args.run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, Fault, VerifierFault, OSError) as error:
        print(f"r2e: {str(error).partition(chr(10))[0]}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        # Without waiting for workers: sandboxes end with this process, and all that is stored is whole.
        print("r2e: interrupted; run it again to go on from here", file=sys.stderr, flush=True)
        os._exit(130)
