"""One module a test runner, named as in a task's config.json. Each has:

- `NAME`, for the `runner` field of the reward's details;
- `prepare(run)`, which plants the canary and returns the shell command. That writes its report to `$R2E_REPORT`;
- `parse(report)`, which yields `(test id, outcome)` and never raises;
- `HAS_CANARY`, and `CANARY_EXIT_CODES`: those that a failing canary alone can cause.
"""

from __future__ import annotations

import json
import os
from typing import Any, Iterator

from verifier import jail, workspace

EXIT_CODE = "exit_code"  # stands for no runner


class Run:
    """What one run of the tests is given."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.canary = "".join(chr(97 + byte % 26) for byte in os.urandom(14))
        self.env: dict[str, str] = {}
        self.scratch = f"/tmp/{os.urandom(6).hex()}"
        os.mkdir(self.scratch)
        # A pipe, so that a line once reported cannot be taken back.
        self.report_path = f"{self.scratch}/report"
        os.mkfifo(self.report_path)
        self.report_fd = os.open(self.report_path, os.O_RDWR)
        os.chmod(self.report_path, 0o222)
        jail.give(self.scratch)

    def share(self, name: str) -> str:
        """Copy a file of this folder to where the jailed code can read it, and return that path."""
        target = os.path.join(self.scratch, name)
        with open(os.path.join(os.path.dirname(__file__), name), "rb") as source, open(target, "wb") as copy:
            copy.write(source.read())
        return target

    def announce(self) -> None:
        """Open the report with the canary's name, for a parser that must know it."""
        os.write(self.report_fd, f"{self.canary}\n".encode())


def announced(report: bytes) -> str:
    return report.partition(b"\n")[0].decode(errors="replace")


def tracked(run: Run, suffixes: tuple[str, ...]) -> list[str]:
    """The paths with these endings that the base, the patch or the hidden tests have left in the workspace."""
    indexed = map(os.fsdecode, workspace.git("ls-files", "-z").split(b"\0"))
    paths = (path for path in {*indexed, *run.config["hidden"]} if path.endswith(suffixes))
    return sorted(path for path in paths if os.path.isfile(os.path.join(workspace.ROOT, path)))


def json_lines(report: bytes) -> Iterator[dict[str, Any]]:
    """The report's lines that are JSON objects."""
    for line in report.split(b"\n"):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            yield event
