"""`r2e reverify`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from functools import partial
from pathlib import Path

from r2e_assets.cli import flags


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a dataset folder")
    flags.add_sandbox(parser)
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.cli.progress import showing_progress
    from r2e_assets.datasets.reverify import reverify
    from r2e_assets.stages.rebuild import how_to_rebuild
    from r2e_assets.storage import open_home

    home = open_home()
    with showing_progress() as report:
        findings, elsewhere, to_rebuild = reverify(
            home, args.folder.resolve(), args.sandbox, args.jobs, partial(report, args.folder.name)
        )
    counts = Counter(finding.change for finding in findings)
    if args.json:
        print(json.dumps([finding.model_dump() for finding in findings], indent=2))
    else:
        for line in [*(finding for finding in findings if finding.change != "unchanged"), *elsewhere]:
            print(line)
        print(", ".join(f"{count} {change}" for change, count in counts.items()) or "no tasks")
    for repo, pipeline in to_rebuild:
        print(how_to_rebuild(home, repo, pipeline, args.folder), file=sys.stderr)
    return 1 if counts["withdrawn"] or counts["error"] else 0
