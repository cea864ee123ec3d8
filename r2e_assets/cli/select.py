"""`r2e select`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.errors import UserError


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
    parser.add_argument("--where", default="", metavar="SQL", help="a condition on the `tasks` view")


def run(args: Namespace) -> int:
    from r2e_assets.home import open_home
    from r2e_assets.tasks import dataset, gate
    from r2e_assets.tasks.read import Task
    from r2e_assets.warehouse.selection import choose

    home = open_home()
    chosen = choose(home, args.total, args.per_repo, args.difficulty, args.strict, args.where)
    if not chosen:
        raise UserError("no verified task meets these conditions")
    with dataset.editing(args.out) as selected:
        unwanted = selected.entries.keys() - {row["task_id"] for row in chosen}
        if any(not home.task(name, selected.entries[name].verdict.content_hash).exists() for name in unwanted):
            raise UserError(f"{args.out} holds tasks that this R2E_HOME has no copy of: choose another folder")
        for row in chosen:
            folder = home.task(row["task_id"], row["content_hash"])
            verdict = gate.stored_verdict(home, row["content_hash"])
            assert verdict
            selected.add(folder, dataset.Entry.of(Task.read(folder), verdict))
        for name in unwanted:
            selected.remove(name)
    for repo, count in Counter(row["repo"] for row in chosen).most_common():
        print(f"{count:7} {repo}")
    print(f"{len(chosen)} tasks are in {args.out}")
    if args.total and len(chosen) < args.total:
        print(f"r2e: only {len(chosen)} of the {args.total} asked for meet these conditions", file=sys.stderr)
        return 1
    return 0
