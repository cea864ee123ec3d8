"""The safe ways to write, read, lock and remove files."""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python


def digest(*parts: Any) -> str:
    """Returns a cache key for these values."""
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:32]


def write_atomic(path: Path, content: str | bytes, durable: bool = True) -> None:
    """Replaces `path` whole, or not at all. A durable write outlasts a power cut too; a cache needs none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.r2e-partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        if durable:
            move_durably(partial, path)
        else:
            partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def move_durably(source: Path, target: Path) -> None:
    """Renames a file once its bytes are on the disk, and waits until the new name is there too."""
    _fsync(source)
    source.replace(target)
    _fsync(target.parent)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folders(folder: Path, names: Iterable[str]) -> None:
    """Makes the folders for these files. All can read them whatever the umask, since sandboxes run as another user."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    for parent in sorted({name[:at] for name in names for at, letter in enumerate(name) if letter == "/"}):
        os.mkdir(f"{folder}/{parent}")
        os.chmod(f"{folder}/{parent}", 0o755)


def file_mode(name: str) -> int:
    return 0o755 if name.endswith(".sh") else 0o644


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Fills a new folder."""
    make_folders(folder, files)
    for name, content in files.items():
        with open(f"{folder}/{name}", "wb") as file:
            os.fchmod(file.fileno(), file_mode(name))
            file.write(content)


def read_files(folder: Path) -> dict[str, bytes]:
    """Returns every file below the folder. A link is not followed: it counts as a change."""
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


def walk_files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yields everything below the folder that is not itself a folder. A link is not followed."""
    todo = [os.fspath(folder)]
    while todo:
        for entry in os.scandir(todo.pop()):
            if entry.is_dir(follow_symlinks=False):
                todo.append(entry.path)
            else:
                yield entry


def total_bytes(folder: Path) -> int:
    return sum(entry.stat(follow_symlinks=False).st_size for entry in walk_files(folder))


def share_equal_files(folder: Path, store: Path) -> None:
    """Makes each file a hard link to the one copy of it in `store`. The folder must never be written again.

    Two equal files of the folder stay two files, or a write to one in a copy of the folder could change both.
    """
    store.mkdir(parents=True, exist_ok=True)
    seen: Counter[str] = Counter()
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size > 2048:
                with suppress(OSError), open(path, "rb") as file:
                    # Build tools go by a file's time, so it is part of what must be equal; bytecode's is not read.
                    when = 0 if path.endswith(".pyc") else status.st_mtime_ns
                    name = f"{hashlib.file_digest(file, 'sha256').hexdigest()}-{status.st_mode}-{when}"
                    seen[name] += 1
                    twin = store / f"{name}-{seen[name]}"
                    if twin.exists() and twin.stat().st_size == status.st_size:
                        os.link(twin, f"{path}.twin")
                        os.replace(f"{path}.twin", path)
                    else:
                        twin.unlink(missing_ok=True)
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
    """Locks a file or a folder against other threads and processes. The kernel frees it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    holder = os.getpid()
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        if os.getpid() == holder:  # or a process that was forked meanwhile would go on holding it
            fcntl.flock(descriptor, fcntl.LOCK_UN)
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
