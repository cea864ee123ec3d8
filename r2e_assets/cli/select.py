"""`r2e select`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="it ends up holding just these tasks")
    parser.add_argument("--total", type=flags.positive, metavar="N")
    parser.add_argument("--per-repo", type=flags.positive, metavar="N", help="exceeded only to top up to --total")
    parser.add_argument(
        "--difficulty",
        nargs="+",
        action="extend",
        default=[],
        choices=["trivial", "small", "medium", "large"],
        type=str.lower,
    )
    parser.add_argument(
        "--strict", action="store_true", help="only tasks whose oracle is command_resolved, with some P2P"
    )
    parser.add_argument(
        "--min-strength",
        type=flags.share,
        metavar="0..1",
        help="only tasks whose tests catch this share of wrong fixes",
    )
    parser.add_argument("--where", default="", metavar="SQL", help="a condition on the `tasks` view")


def run(args: Namespace) -> int:
    from r2e_assets.datasets.selection import choose, hold_only
    from r2e_assets.storage import open_home

    home = open_home()
    chosen = choose(home, args.total, args.per_repo, args.difficulty, args.strict, args.where, args.min_strength)
    if not chosen:
        raise UserError("no verified task meets these conditions")
    hold_only(home, args.out, {row["task_id"]: row["content_hash"] for row in chosen})
    for repo, count in Counter(row["repo"] for row in chosen).most_common():
        print(f"{count:7} {repo}")
    print(f"{len(chosen)} tasks are in {args.out}")
    if args.total and len(chosen) < args.total:
        print(f"r2e: only {len(chosen)} of the {args.total} asked for meet these conditions", file=sys.stderr)
        return 1
    return 0
