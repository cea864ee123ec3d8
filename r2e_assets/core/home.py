"""Every data path under R2E_HOME."""

import atexit
import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest, is_locked, locked, remove_tree

FORMAT = 2
_MEMORY = Path("/dev/shm")
_MEMORY_RESERVE = 6 << 30


def check_format(found: int, what: Path) -> None:
    if found > FORMAT:
        raise UserError(f"{what} has format version {found}, and this r2e reads up to {FORMAT}: upgrade r2e")


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.format_marker = root / "format"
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

    def lock(self, *name: str) -> AbstractContextManager[None]:
        return locked(self.root / "locks" / digest(name))

    def partition(self, repo: str, pipeline: str) -> Path:
        return self.partitions / quote(repo, safe="") / pipeline

    def cached(self, kind: str, key: str) -> Path:
        return self.cache / kind / key

    def task(self, task_id: str, content_hash: str) -> Path:
        return self.tasks / content_hash.removeprefix("sha256:")[:24] / task_id

    def dataset_name(self, folder: Path) -> str:
        """Names a dataset folder for the ledger. One inside the home keeps its name when the home moves."""
        folder = folder.resolve()
        return str(folder.relative_to(self.root) if folder.is_relative_to(self.root) else folder)

    def new_scratch(self, in_memory: bool = False) -> Path:
        """Returns an empty folder that lasts no longer than this process, or until the next one starts after a kill.

        One `in_memory` is several times quicker to fill and to remove, but cannot be renamed into the home.
        """
        roomy = in_memory and os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _MEMORY_RESERVE
        parent = _MEMORY if roomy else self.scratch_root
        if parent not in self._scratch:
            self._scratch.setdefault(parent, self._claim(parent))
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
        owner = os.getpid()
        atexit.register(lambda: held.close() if os.getpid() == owner else None)
        return folder
