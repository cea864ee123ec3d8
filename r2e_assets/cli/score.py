"""`r2e score`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError
from verifier.diff_reward import score
from verifier.patch import MAX_PATCH_BYTES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("oracle", metavar="ORACLE.patch")
    parser.add_argument("predicted", metavar="PREDICTED.patch")
    parser.add_argument("--instruction", type=Path, metavar="FILE", help="the problem statement, for the judge")
    flags.add_model(parser, "the judge")


def run(args: Namespace) -> int:
    oracle, predicted = flags.read_patch(args.oracle), flags.read_patch(args.predicted)
    if max(len(oracle), len(predicted)) > MAX_PATCH_BYTES:
        raise UserError(f"a patch may have at most {MAX_PATCH_BYTES >> 20} MB")
    instruction = args.instruction.read_text("utf-8-sig", errors="replace") if args.instruction else ""
    print(json.dumps(score(oracle, predicted, instruction, flags.verifier_env(args)), indent=2))
    return 0
