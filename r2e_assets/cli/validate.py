"""`r2e validate`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a task, or a folder of them")
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.datasets.manifest import MANIFEST
    from r2e_assets.datasets.validate import validate

    found = validate(args.folder)
    broken = {name: defects for name, defects in found.items() if defects}
    if args.json:
        print(json.dumps(found, indent=2))
    else:
        lines = [f"{name}: {defect}" for name, defects in broken.items() for defect in defects]
        verdict = f"{len(found) - len(broken)} of {len(found)} tasks are valid"
        print("\n".join([*lines, "the dataset is not valid" if MANIFEST in broken else verdict]))
    return 1 if broken else 0
