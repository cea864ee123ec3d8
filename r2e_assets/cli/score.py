"""`r2e score`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError
from r2e_assets.core.patch_text import NO_LINE_NUMBERS, problem_with, tidied
from r2e_assets.rewards import score


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("oracle", metavar="ORACLE.patch")
    parser.add_argument("predicted", metavar="PREDICTED.patch")
    parser.add_argument("--instruction", type=Path, metavar="FILE", help="the problem statement, for the judge")
    flags.add_model(parser, "the judge")


def run(args: Namespace) -> int:
    oracle, predicted = flags.read_patch(args.oracle), flags.read_patch(args.predicted)
    instruction = args.instruction.read_text("utf-8-sig", errors="replace") if args.instruction else ""
    for name, patch in ((args.oracle, oracle), (args.predicted, predicted)):
        if problem_with(tidied(patch), is_valid=True) == NO_LINE_NUMBERS:
            raise UserError(f"{name} cannot be scored, since {NO_LINE_NUMBERS}: make it with `git diff`")
    details = score(oracle, predicted, instruction, flags.verifier_env(args))
    if problem := details.get("patch_problem"):
        print(f"{args.predicted} is not a well-formed patch: {problem}", file=sys.stderr)
    print(json.dumps(details, indent=2))
    return 0
