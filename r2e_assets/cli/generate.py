"""`r2e generate`."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--repo", nargs="+", action="extend", default=[], metavar="SRC", help="owner/name, a git URL or a local clone"
    )
    parser.add_argument("--name", default="", metavar="OWNER/NAME", help="the repository's name in task ids and views")
    parser.add_argument("--repos", type=Path, metavar="FILE", help="a file of them, one a line")
    parser.add_argument(
        "--pipeline", nargs="+", action="extend", required=True, metavar="NAME", help="see docs/pipelines.md"
    )
    parser.add_argument(
        "--pipeline-opt",
        action="append",
        default=[],
        type=flags.key_value,
        metavar="KEY=VALUE",
        help="such as limit=200",
    )
    parser.add_argument("--ref", default="HEAD", help="the branch, tag or commit whose history is read")
    parser.add_argument("--out", default="", metavar="DIR", help="the dataset's folder (default: R2E_HOME/dataset)")
    parser.add_argument(
        "--network",
        choices=["allowlist", "no-network", "offline", "open"],
        default="allowlist",
        type=str.lower,
        help="the tasks' network policy",
    )
    parser.add_argument(
        "--override", default="", metavar="FILE", help="install and test commands, for a repository that needs them"
    )
    flags.add_sandbox(parser)
    flags.add_model(parser, "a model that writes and repairs tasks")
    parser.add_argument(
        "--max-spend-usd", type=flags.amount, default=5.0, metavar="USD", help="a hard cap (default: 5)"
    )
    parser.add_argument("--hub", default="", metavar="OWNER/NAME", help="publish to this Hugging Face dataset too")
    flags.add_visibility(parser)
    flags.add_json(parser)


def run(args: Namespace) -> int:
    from r2e_assets.cli.backfill import backfill
    from r2e_assets.core.records import Settings

    repos = [*args.repo, *(read_repo_list(args.repos) if args.repos else [])]
    if not repos:
        raise UserError(
            f"{args.repos} names no repository" if args.repos else "name a repository with --repo or --repos"
        )
    given = {name: value for name, value in vars(args).items() if name in Settings.model_fields}
    given |= {name: str(Path(given[name]).expanduser().resolve()) for name in ("out", "override") if given[name]}
    options = {name.lower().replace("-", "_"): value for name, value in args.pipeline_opt}
    pipelines = [name.lower().replace("-", "_") for each in args.pipeline for name in each.split(",") if name]
    return backfill(repos, pipelines, Settings(**given, options=options), args.json, args.name)


def read_repo_list(path: Path) -> list[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8: save it as UTF-8 text") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    entries = (re.sub(r"(^|\s)#.*", "", line).strip().strip(",;\"'").strip() for line in lines)
    return [entry for entry in entries if entry]
