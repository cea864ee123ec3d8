"""Lays out /workspace for a test run: the agent's source, with the task's own tests and settings."""

from __future__ import annotations

import os
import subprocess
from typing import Callable, Mapping

from verifier import VerifierFault, jail

ROOT = "/workspace"
_HIDDEN = "/tests/hidden"
_ABSENT, _LINK, _EXECUTABLE, _SUBMODULE = "000000", "120000", "100755", "160000"


def take_patch(is_protected: Callable[[str], bool]) -> list[str]:
    """Writes the index's changes to disk, but puts back each protected file as the base has it. Returns those paths."""
    fields = git("diff-index", "--cached", "--raw", "--no-renames", "-z", "HEAD").split(b"\0")
    restored, present = [], []
    for meta, name in zip(fields[::2], fields[1::2]):
        old_mode, mode, old_blob = meta[1:].decode().split()[:3]
        path = os.fsdecode(name)
        if is_protected(path):
            restored.append(f"{old_mode} {old_blob}\t".encode() + name + b"\0")
            mode = old_mode
        if mode not in (_ABSENT, _SUBMODULE):
            present.append(path)
        clear(path)
    if restored:
        git("update-index", "--replace", "-z", "--index-info", data=b"".join(restored))
        indexed = set(map(os.fsdecode, git("ls-files", "-z").split(b"\0")))  # a restored folder displaces a file
        present = [path for path in present if path in indexed]
    if present:
        # It can fail only through the patch, as with a name too long for the disk. The tests then judge the rest.
        git("checkout-index", "-f", "-z", "--stdin", data=b"\0".join(map(os.fsencode, present)), check=False)
    for path in present:
        _chown(path)
    return present


def add_hidden(modes: Mapping[str, str]) -> None:
    """Copies in the hidden tests. `modes` has each path's git mode; 000000 deletes it."""
    for path, mode in modes.items():
        if mode == _ABSENT:
            clear(path)
            continue
        try:
            with open(f"{_HIDDEN}/{path}.txt", "rb") as file:
                write(path, file.read(), mode)
        except FileNotFoundError as error:
            raise VerifierFault(f"the hidden test file {path} is missing") from error


def write(path: str, content: bytes, mode: str = "100644") -> None:
    target = clear(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if mode == _LINK:
        os.symlink(content, target)
    else:
        with open(target, "wb") as file:
            file.write(content)
        os.chmod(target, 0o755 if mode == _EXECUTABLE else 0o644)
    _chown(path)


def read(path: str) -> bytes:
    """Returns a file's content. It is empty when missing or a link, which could point at the verifier's own files."""
    target = os.path.join(ROOT, path)
    if os.path.realpath(target) != target or not os.path.isfile(target):
        return b""
    with open(target, "rb") as file:
        return file.read()


def stamp(path: str) -> tuple[int, ...] | None:
    """Returns a value that changes whenever the file is written or replaced; no process can set it back."""
    try:
        return stamp_of(os.lstat(os.path.join(ROOT, path)))
    except OSError:
        return None


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    """A file that images share gets a new change time whenever another image links to it.

    Such a file lies below an overlay, where a write gives it an inode of its own.
    """
    if status.st_nlink > 1:
        return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size
    return status.st_ino, status.st_ctime_ns


def _steps(path: str) -> list[str]:
    parts = path.split("/")
    return [os.path.join(ROOT, *parts[:end]) for end in range(1, len(parts) + 1)]


def clear(path: str) -> str:
    """Removes what is at `path`, and any link or file that stands where one of its folders should."""
    steps = _steps(path)
    for step in steps:
        if os.path.islink(step) or os.path.isfile(step):
            os.unlink(step)
    if os.path.isdir(steps[-1]):
        import shutil  # rarely needed, and slow to import

        shutil.rmtree(steps[-1])
    return steps[-1]


def _chown(path: str) -> None:
    for step in _steps(path):
        if os.path.lexists(step):
            jail.chown(step)
        if os.path.islink(step):
            break


def git(*args: str, data: bytes = b"", check: bool = True) -> bytes:
    done = subprocess.run(["git", *args], input=data, capture_output=True, cwd=ROOT)
    if check and done.returncode:
        raise VerifierFault(f"git {args[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout
