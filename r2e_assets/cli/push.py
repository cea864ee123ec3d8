"""`r2e push`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a dataset folder")
    parser.add_argument("name", metavar="OWNER/NAME", help="the dataset on the Hub; a new one is private")
    flags.add_visibility(parser)
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.cli.progress import showing_progress
    from r2e_assets.core.records import Settings
    from r2e_assets.datasets.hub_push import push
    from r2e_assets.storage import open_home

    settings = Settings(hub=args.name, public=args.public, publish_private_source=args.publish_private_source)
    with showing_progress() as report:
        pushed = push(open_home(), args.folder, settings, partial(report, args.name))
    if not pushed:
        raise UserError(f"{args.folder} holds no tasks")
    if args.json:
        print(pushed.model_dump_json(indent=2))
        return 0
    print(f"{pushed.uploaded} tasks uploaded, {pushed.removed} removed")
    print(f"{pushed.total} tasks are in {pushed.url} ({'private' if pushed.private else 'public'})")
    if args.public and pushed.private:
        print("--public applies to a new dataset only: change this one in its settings on the Hub")
    return 0
