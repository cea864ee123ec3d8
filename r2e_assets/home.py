"""Every data path under R2E_HOME."""

import atexit
import fcntl
import os
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from r2e_assets.errors import UserError
from r2e_assets.files import digest, is_locked, locked, remove_tree, write_atomic

FORMAT = 1
_MEMORY = Path("/dev/shm")
_MEMORY_RESERVE = 6 << 30


def check_format(found: int, what: Path) -> None:
    if found > FORMAT:
        raise UserError(f"{what} has format version {found}, and this r2e reads up to {FORMAT}: upgrade r2e")


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.dagster = root / "dagster"
        self.warehouse = root / "warehouse"
        self.database = root / "warehouse.duckdb"
        self.tasks = root / "tasks"
        self.dataset = root / "dataset"
        self.sources = root / "sources"
        self.overrides = root / "overrides"
        self.partitions = root / "partitions"
        self.models = root / "models"
        self.live_runs = root / "live-runs"
        self.cache = root / "cache"
        self.in_use = root / "locks" / "in-use"  # held shared by every process that has a scratch folder
        self.scratch_root = root / "scratch"
        self._scratch: dict[Path, Path] = {}
        self._guard = threading.Lock()

    def lock(self, *name: str) -> Any:
        return locked(self.root / "locks" / digest(name))

    def partition(self, repo: str, pipeline: str) -> Path:
        return self.partitions / quote(repo, safe="") / pipeline

    def cached(self, kind: str, key: str) -> Path:
        return self.cache / kind / key

    def task(self, task_id: str, content_hash: str) -> Path:
        return self._revision(content_hash) / task_id

    def verdict(self, content_hash: str) -> Path:
        return self._revision(content_hash) / "verdict.json"

    def _revision(self, content_hash: str) -> Path:
        return self.tasks / content_hash.removeprefix("sha256:")[:24]

    def new_scratch(self, in_memory: bool = False) -> Path:
        """An empty folder that lasts no longer than this process, or until the next one starts after a kill.

        One `in_memory` is several times quicker to fill and to remove, but cannot be renamed into the home.
        """
        roomy = in_memory and os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _MEMORY_RESERVE
        parent = _MEMORY if roomy else self.scratch_root
        with self._guard:
            if parent not in self._scratch:
                self._scratch[parent] = self._claim(parent)
        folder = self._scratch[parent] / uuid.uuid4().hex[:12]
        folder.mkdir()
        folder.chmod(0o755)
        return folder

    @contextmanager
    def scratch(self, in_memory: bool = False) -> Iterator[Path]:
        folder = self.new_scratch(in_memory)
        try:
            yield folder
        finally:
            remove_tree(folder)

    def _claim(self, parent: Path) -> Path:
        held = ExitStack()
        held.enter_context(locked(self.in_use, fcntl.LOCK_SH))
        parent.mkdir(exist_ok=True)
        for other in parent.glob("r2e-scratch-*"):
            with suppress(OSError):
                if other.lstat().st_uid == os.getuid() and not is_locked(other):
                    remove_tree(other)
        # It gets the name that others sweep for only once it is locked.
        new = Path(tempfile.mkdtemp(prefix="r2e-new-", dir=parent))
        held.enter_context(locked(new))
        folder = new.rename(parent / f"r2e-scratch-{uuid.uuid4().hex[:12]}")
        held.callback(remove_tree, folder)
        atexit.register(held.close)
        return folder


def open_home() -> Home:
    return _open(Path(os.environ.get("R2E_HOME") or ".r2e").expanduser().resolve())


@cache
def _open(root: Path) -> Home:
    marker = root / "format"
    if not marker.exists():
        if not root.exists():
            write_atomic(root / ".gitignore", "*\n")
        write_atomic(marker, f"{FORMAT}\n")
    version = marker.read_text().strip()
    if not version.isdigit():
        raise UserError(f"{root} is not an R2E_HOME: its `format` file does not hold a version")
    check_format(int(version), root)
    return Home(root)
