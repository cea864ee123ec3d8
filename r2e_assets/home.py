"""Every data path under R2E_HOME, and the safe ways to write there."""

import atexit
import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from r2e_assets.errors import UserError

FORMAT = 1
_MEMORY = Path("/dev/shm")
_MEMORY_RESERVE = 6 << 30


def digest(*parts: Any) -> str:
    """A cache key."""
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:32]


def check_format(found: int, what: Path) -> None:
    if found > FORMAT:
        raise UserError(f"{what} has format version {found}, and this r2e reads up to {FORMAT}: upgrade r2e")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write; it then takes the place of `path` whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.r2e-partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Fill a new folder. All can read it whatever the umask, since sandboxes run as another user."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    for parent in sorted({name[:at] for name in files for at, letter in enumerate(name) if letter == "/"}):
        os.mkdir(f"{folder}/{parent}")
        os.chmod(f"{folder}/{parent}", 0o755)
    for name, content in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            os.fchmod(file.fileno(), 0o755 if name.endswith(".sh") else 0o644)
            file.write(content)


def read_files(folder: Path) -> dict[str, bytes]:
    """Every file below the folder. A link is not followed: it counts as a change."""
    files, todo = {}, [""] if folder.is_dir() else []
    while todo:
        prefix = todo.pop()
        for entry in os.scandir(f"{folder}/{prefix}"):
            if entry.is_dir(follow_symlinks=False):
                todo.append(f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False):
                with open(entry, "rb", buffering=0) as file:
                    files[prefix + entry.name] = file.readall()
            else:
                files[prefix + entry.name] = b"\0not a plain file"
    return files


def share_equal_files(folder: Path, store: Path) -> None:
    """Make each file a hard link to the one copy of it in `store`. Only for folders that are never written again."""
    store.mkdir(parents=True, exist_ok=True)
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size > 2048:
                with suppress(OSError), open(path, "rb") as file:
                    # Build tools go by a file's time, so it is part of what must be equal; bytecode's is not read.
                    when = 0 if path.endswith(".pyc") else status.st_mtime_ns
                    twin = store / f"{hashlib.file_digest(file, 'sha256').hexdigest()}-{status.st_mode}-{when}"
                    if twin.exists():
                        os.link(twin, f"{path}.twin")
                        os.replace(f"{path}.twin", path)
                    else:
                        os.link(path, twin)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # package managers leave read-only folders
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    with suppress(OSError):
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(path: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    """A lock between threads and processes, on a file or a folder. The kernel frees it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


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
