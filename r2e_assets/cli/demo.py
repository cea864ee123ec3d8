"""`r2e demo`."""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags

PIPELINES = ("pr_diff", "pr_runtime", "commit_runtime")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="SRC", help="a real repository in place of the sample")
    parser.add_argument("--out", default="", metavar="DIR", help="the dataset's folder (default: R2E_HOME/demo)")
    flags.add_sandbox(parser)
    flags.add_json(parser)
    parser.set_defaults(sandbox="bubblewrap" if shutil.which("bwrap") else "auto")


def run(args: Namespace) -> int:
    from r2e_assets import sample
    from r2e_assets.cli.backfill import backfill
    from r2e_assets.core.records import Settings
    from r2e_assets.defs.launch import Launcher
    from r2e_assets.storage import open_home

    home = open_home()
    out = Path(args.out or home.root / "demo").resolve()
    settings = Settings(options={"limit": 30}, network="offline", sandbox=args.sandbox, jobs=args.jobs, out=str(out))
    status = backfill([args.repo or str(sample.create(home))], PIPELINES, settings, args.json)
    for problem in Launcher(home).refresh_warehouse():
        print(f"r2e: {problem}", file=sys.stderr)
    return status
