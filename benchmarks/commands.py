"""The other commands, on a pr_diff dataset."""

from argparse import Namespace
from pathlib import Path

from benchmarks.measure import R2E, command_seconds, generate, show


def run(args: Namespace, work: Path) -> None:
    made = generate(args.repo, "pr_diff", args.limit // 10)
    task = next(path for path in sorted(Path(made["out"]).iterdir()) if path.is_dir())
    patch = task / "solution/patch.diff"
    commands: dict[str, list[object]] = {
        "--help": [],
        "score": [patch, patch],
        "doctor": [],
        "trial": [task, "--sandbox", "bubblewrap"],
        "validate": [made["out"]],
        "query": ["FROM funnel"],
        "report": [],
        "select": ["--out", work / "chosen"],
        "reverify": [made["out"], "--sandbox", "bubblewrap"],
    }
    for name, arguments in commands.items():
        show(f"r2e {name} ({made['verified']} tasks stored)", command_seconds(R2E, name, *arguments, times=5))
