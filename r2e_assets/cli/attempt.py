"""What `r2e trial` and `r2e shell` have in common."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r2e_assets.cli import flags

if TYPE_CHECKING:
    from r2e_assets.rollouts import Rollout

INSTRUCTION = "/tmp/instruction.md"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", type=Path, metavar="TASK_DIR")
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        type=_label,
        metavar="NAME",
        help="the agent's name in the warehouse; or KEY=VALUE, such as step=400",
    )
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


def _label(text: str) -> tuple[str, str]:
    return flags.key_value(text) if "=" in text else ("name", text)


def agent_name(args: Namespace, default: str) -> str:
    return str(dict(args.label).get("name") or default)


def verifier_env(args: Namespace) -> dict[str, str]:
    is_graded_by_tests = (args.task / "tests/config.json").exists()
    return {**({} if is_graded_by_tests else flags.verifier_env(args)), **dict(args.ve)}


def open_rollout(args: Namespace, agent: str) -> Rollout:
    from r2e_assets.rollouts import Rollout

    rollout = Rollout(args.task, args.sandbox, agent_name(args, agent), None, dict(args.label), verifier_env(args))
    rollout.write(INSTRUCTION, rollout.instruction)
    return rollout


def run_and_show(rollout: Rollout, command: str) -> None:
    """Standard output is kept for the reward, so the command's goes to standard error."""
    done = rollout.exec(f"exec 2>&1\n{command}")
    sys.stderr.write(done.stdout + done.stderr)


def grade_and_show(args: Namespace, rollout: Rollout) -> None:
    result = rollout.grade()
    if args.log:
        print(result.log, file=sys.stderr)
    show_reward(result.reward, result.details or None)


def show_reward(reward: float | None, details: dict[str, Any] | None) -> None:
    print(json.dumps({"reward": reward, "details": details}, indent=2))
