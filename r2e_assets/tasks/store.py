"""R2E_HOME's own copy of every task revision. Equal files are hard links to one read-only file."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from r2e_assets.core.errors import Damaged
from r2e_assets.core.files import file_mode, locked, make_folders, remove_tree
from r2e_assets.core.home import Home
from r2e_assets.tasks.identity import is_intact

_READ_ONLY = 0o555


def save(home: Home, task_id: str, content_hash: str, files: Mapping[str, bytes]) -> Path:
    """Stores a revision, unless it is there already and intact. Returns its folder."""
    folder, pool = home.task(task_id, content_hash), home.tasks / "by-content"
    pool.mkdir(parents=True, exist_ok=True)
    with home.lock("revision", folder.parent.name[:2]):
        if is_intact(folder, content_hash):
            return folder
        with home.scratch() as scratch:
            make_folders(scratch / "task", files)
            for name, content in files.items():
                _link(pool, content, file_mode(name) & _READ_ONLY, scratch / "task" / name)
            remove_tree(folder)
            folder.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "task").rename(folder)
    return folder


def checked(home: Home, task_id: str, content_hash: str) -> Path:
    """Returns a revision's folder. One that was altered is removed, so that the next run builds it again."""
    folder = home.task(task_id, content_hash)
    if not is_intact(folder, content_hash):
        remove_tree(folder)
        raise Damaged(folder, "it was altered after it was built; run `r2e generate` again, which builds it anew")
    return folder


def _link(pool: Path, content: bytes, mode: int, target: Path) -> None:
    """Puts the content at `target`, as a link to the pool's copy where that can be."""
    shared = pool / f"{hashlib.sha256(content).hexdigest()[:32]}-{mode:o}"
    if _link_if_equal(shared, content, target):
        return
    with locked(pool):  # or tasks that are built side by side would each keep a copy of their own
        if _link_if_equal(shared, content, target):
            return
        target.write_bytes(content)
        target.chmod(mode)
        shared.unlink(missing_ok=True)  # it was altered, or has as many links as the filesystem allows
        with suppress(OSError):  # a filesystem without hard links shares nothing
            os.link(target, shared)


def _link_if_equal(shared: Path, content: bytes, target: Path) -> bool:
    with suppress(OSError):
        if shared.read_bytes() == content:
            os.link(shared, target)
            return True
    return False
