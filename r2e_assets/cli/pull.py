"""`r2e pull`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from r2e_assets.cli import flags, hints


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="OWNER/NAME[@REV]", help="the dataset on the Hub, at a branch, tag or commit")
    parser.add_argument("folder", type=Path, metavar="DIR", help="it gets the tasks as its direct children")
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.cli.progress import showing_progress
    from r2e_assets.datasets.hub_pull import pull

    with showing_progress() as report:
        pulled = pull(args.name, args.folder, partial(report, args.name))
    if args.json:
        print(pulled.model_dump_json(indent=2))
        return 0
    print(
        f"{pulled.tasks} tasks from commit {pulled.commit[:12]} are in {args.folder} ({pulled.downloaded} downloaded)"
    )
    if pulled.others:
        print(f"It also holds {pulled.others} tasks that the dataset does not list")
    if not pulled.verified:
        print("r2e did not write this dataset, so its tasks come without verdicts")
    print("\nNext:", *hints.run_tasks(args.folder), sep="\n  ")
    return 0
