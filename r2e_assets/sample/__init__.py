"""A small repository of our own, for the demo and the smoke test. Its commits have the same ids everywhere."""

import tomllib
from pathlib import Path

from r2e_assets.core.home import Home
from r2e_assets.git.command import git

_FIRST_DAY = 1_750_000_000


def create(home: Home) -> Path:
    folder = home.root / "sample" / "textkit"
    with home.lock("sample"):
        if not folder.exists():
            with home.scratch() as scratch:
                git("init", "-q", "--bare", "--initial-branch=main", scratch / "repo")
                git("--git-dir", scratch / "repo", "fast-import", "--quiet", data=_history().encode())
                folder.parent.mkdir(exist_ok=True)
                (scratch / "repo").rename(folder)
    return folder


def _history() -> str:
    """Returns history.toml as a stream for `git fast-import`."""
    files: dict[str, str] = {}
    stream: list[str] = []

    def commit(message: str, *parents: int) -> int:
        mark = len(stream) + 1
        lines = [
            "commit refs/heads/main",
            f"mark :{mark}",
            f"committer sample <> {_FIRST_DAY + mark * 86400} +0000",
            _data(message),
        ]
        lines += [f"{kind} :{parent}" for kind, parent in zip(("from", "merge"), parents, strict=False) if parent]
        lines += [f"M 100644 inline {path}\n{_data(text)}" for path, text in files.items()]
        stream.append("\n".join(lines) + "\n")
        return mark

    tip = 0
    for change in tomllib.loads(Path(__file__).with_name("history.toml").read_text())["change"]:
        for path, text in change.get("append", {}).items():
            files[path] = f"{files[path]}\n\n{text}" if path in files else text
        for path, (old, new) in change.get("replace", {}).items():
            files[path] = files[path].replace(old, new)
        made = commit(change["message"], tip)
        tip = commit(change["merge"], tip, made) if "merge" in change else made
    return "".join(stream)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}"
