"""Made-up repositories, for the sizes that no real one at hand has."""

import subprocess
from pathlib import Path

_MODULES = 40
_FIRST_DAY = 1_700_000_000


def many_pull_requests(folder: Path, count: int) -> Path:
    """Creates a bare repository in which each of `count` squashed PRs rewrites one small module."""
    stream = [_commit(0, "Start", "README.md", "Totals.\n")]
    for number in range(1, count + 1):
        message = f"Count the items of kind {number} in the total (#{number})\n\nThey are left out, and must count."
        code = f"def total(items):\n    kind = {number}\n    weight = {number} / 2\n    return len(items) + {number}\n"
        stream.append(_commit(number, message, f"totals/part{number % _MODULES}.py", code))
    subprocess.run(["git", "init", "-q", "--bare", "--initial-branch=main", folder], check=True)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    return folder


def _commit(number: int, message: str, path: str, text: str) -> str:
    return (
        f"commit refs/heads/main\ncommitter sample <> {_FIRST_DAY + 3600 * number} +0000\n"
        f"data {len(message)}\n{message}\nM 100644 inline {path}\ndata {len(text)}\n{text}\n"
    )
