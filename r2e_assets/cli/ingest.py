"""`r2e ingest`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags

_COUNTS = {
    "new": "new trials",
    "known": "stored already",
    "unfinished": "unfinished, and left for a later ingest",
    "foreign": "of tasks that match no r2e revision",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="HARBOR_JOB_DIR")
    parser.add_argument(
        "--label", action="append", default=[], type=flags.key_value, metavar="KEY=VALUE", help="for each new trial"
    )
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.storage import open_home
    from r2e_assets.warehouse.ingest import ingest
    from r2e_assets.warehouse.views import refresh_database

    counts = ingest(open_home(), args.job, dict(args.label))
    refresh_database(open_home())
    if args.json:
        print(json.dumps({name: counts[name] for name in _COUNTS}))
    else:
        print("; ".join(f"{counts[name]} {words}" for name, words in _COUNTS.items() if counts[name] or name == "new"))
    return 0
