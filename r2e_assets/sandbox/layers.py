"""Bubblewrap's cache of built folders, which outlast the process and are shared by every task that has their key."""

from collections.abc import Callable
from pathlib import Path

from r2e_assets.core import cache
from r2e_assets.core.errors import Fault
from r2e_assets.core.files import total_bytes
from r2e_assets.core.home import Home
from r2e_assets.sandbox.failures import BuildFailed


class Layers:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._checked: set[str] = set()
        self._failures: dict[str, BuildFailed | Fault] = {}  # a run tries each build once

    def get(self, key: str, fill: Callable[[Path], None]) -> Path:
        """Returns the layer's folder. If it is missing or damaged, `fill` is given a new path to build it at."""
        folder = self._home.cached("environments", key)
        if key in self._checked:
            return folder
        with self._home.lock("environment", key):
            if failure := self._failures.get(key):
                raise failure
            if not _is_whole(folder):
                self._build(key, folder, fill)
            self._checked.add(key)
        return folder

    def forget_failures(self) -> None:
        self._failures = {}

    def _build(self, key: str, folder: Path, fill: Callable[[Path], None]) -> None:
        with self._home.scratch() as scratch:
            try:
                fill(scratch / "layer")
            except (BuildFailed, Fault) as failure:
                self._failures[key] = failure
                raise
            if folder.exists():
                folder.rename(scratch / "damaged")
            cache.store(_stamp(folder), total_bytes(scratch / "layer"))
            (scratch / "layer").rename(folder)


def _is_whole(folder: Path) -> bool:
    """Tells whether the folder has the size that it was built with. A power cut leaves files cut short."""
    if not folder.exists():
        return False
    size, expected = total_bytes(folder), cache.load(_stamp(folder), int)
    if expected is None:
        cache.store(_stamp(folder), size)
    return expected in (None, size)


def _stamp(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.size")
