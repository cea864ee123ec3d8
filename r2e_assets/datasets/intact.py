"""Remembers which task folders matched their hash, so that an unchanged rerun need not read their files."""

import hashlib
from pathlib import Path

from r2e_assets.core import cache
from r2e_assets.core.files import digest, walk_files
from r2e_assets.core.home import Home
from r2e_assets.tasks.identity import is_intact


class KnownIntact:
    """Goes by each file's name, inode, size and time, as git does."""

    def __init__(self, home: Home, dataset: Path, scope: str) -> None:
        self._dataset = dataset
        self._path = home.cached("steps", f"intact/{digest(home.dataset_name(dataset), scope)}")
        self._stored = cache.load(self._path, dict[str, str]) or {}
        self._known = dict(self._stored)

    def check(self, task_id: str, content_hash: str) -> bool:
        try:
            signature = _signature(f"{self._dataset}/{task_id}", content_hash)
        except OSError:
            return False
        if self._known.get(task_id) != signature and not is_intact(self._dataset / task_id, content_hash):
            return False
        self._known[task_id] = signature
        return True

    def note(self, task_id: str, content_hash: str) -> None:
        """Remembers a folder that was checked as it was written."""
        self._known[task_id] = _signature(f"{self._dataset}/{task_id}", content_hash)

    def save(self) -> None:
        if self._known != self._stored:
            cache.store(self._path, self._known)


def _signature(folder: str, content_hash: str) -> str:
    found = ((entry.path, entry.stat(follow_symlinks=False)) for entry in walk_files(folder))
    listing = "".join([f"{path}\0{each.st_ino} {each.st_size} {each.st_mtime_ns}\n" for path, each in found])
    return hashlib.sha256(f"{content_hash}{listing}".encode(errors="surrogateescape")).hexdigest()[:16]
