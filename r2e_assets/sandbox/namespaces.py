"""Runs a program as nobody, in new namespaces, with bwrap."""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from queue import SimpleQueue

from verifier.jail import NOBODY

Mount = tuple[str, Path, str]  # how ("ro", "rw" or "copy"), the host's path, the sandbox's path
# The root's filesystem also holds /tmp and what is written to each "copy". That of /dev holds /dev/shm.
MEMORY_FOLDERS = ("/", "/dev")
_CHUNK_BYTES = 1 << 20
_CLOSE_SEC = 10


def start(command: list[str], afterwards: ExitStack) -> Process:
    """Starts a sandbox from a thread that lasts, since the kernel ends a sandbox with the thread that started it."""
    started: Future[Process] = Future()
    _starter(os.getpid()).put((started, command, afterwards))
    return started.result()


@cache
def _starter(process: int) -> SimpleQueue[tuple[Future[Process], list[str], ExitStack]]:
    """Returns the thread's queue. A forked process needs a thread of its own."""
    queue: SimpleQueue[tuple[Future[Process], list[str], ExitStack]] = SimpleQueue()

    def serve() -> None:
        while True:
            started, command, afterwards = queue.get()
            try:
                started.set_result(Process(command, afterwards))
            except Exception as error:
                started.set_exception(error)

    threading.Thread(target=serve, name="r2e-sandbox-starter", daemon=True).start()
    return queue


class Process:
    """A running bwrap, as a session's Connection."""

    def __init__(self, command: list[str], afterwards: ExitStack) -> None:
        self._afterwards = afterwards
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={"PATH": os.defpath}, umask=0o022
        )

    def send(self, data: bytes) -> None:
        assert self._process.stdin
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[os.write(self._process.stdin.fileno(), unsent) :]

    def receive(self) -> bytes:
        assert self._process.stdout
        return os.read(self._process.stdout.fileno(), _CHUNK_BYTES)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> str:
        with self._afterwards:
            try:
                errors = self._process.communicate(timeout=_CLOSE_SEC)[1]
            except subprocess.TimeoutExpired:
                self.kill()
                errors = self._process.communicate()[1]
        return errors.decode(errors="replace")


def command(
    bwrap: str, mounts: Sequence[Mount], masks: Sequence[str], env: Mapping[str, str], network: bool
) -> list[str]:
    """Returns the command line. The program, which becomes process 1, and its arguments go at the end."""
    words, mounts = _leave_root(bwrap, mounts) if os.geteuid() == 0 else ([], mounts)
    words += [bwrap, "--unshare-all", "--as-pid-1", "--new-session", "--hostname", "localhost"]
    if network:
        words.append("--share-net")
    words += ["--uid", str(NOBODY), "--gid", str(NOBODY), *_common(), "--perms", "1777", "--dir", "/tmp"]
    for how, source, target in mounts:
        if how == "copy":
            words += ["--overlay-src", str(source), "--tmp-overlay", target]
        else:
            words += ["--bind" if how == "rw" else "--ro-bind", str(source), target]
    words += [word for mask in masks for word in ("--tmpfs", mask)]
    words += ["--dir", "/workspace", "--chdir", "/workspace", "--clearenv"]
    return [*words, *(word for name, value in env.items() for word in ("--setenv", name, value))]


def _leave_root(bwrap: str, mounts: Sequence[Mount]) -> tuple[list[str], Sequence[Mount]]:
    """Root would still be root to the kernel in a user namespace, so it becomes nobody first.

    An outer bwrap puts each folder where nobody can reach it. That has a process namespace too, since it could not
    signal nobody when it dies. The inner one may mount /proc only while some copy of it is wholly visible.
    """
    words = [bwrap, "--unshare-pid", "--ro-bind", "/usr", "/usr", *_common(), "--dir", "/tmp"]
    words += ["--perms", "755", "--dir", "/mnt", "--bind", "/proc", "/mnt/proc"]
    moved = []
    for number, (how, source, target) in enumerate(mounts):
        if how == "rw" and source.stat().st_uid != NOBODY:
            _chown_to_nobody(source)
        words += ["--bind", str(source), f"/mnt/{number}"]
        moved.append((how, Path(f"/mnt/{number}"), target))
    return [*words, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"], moved


@cache
def _common() -> list[str]:
    words = ["--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for top in ("/bin", "/sbin", "/lib", "/lib64"):
        words += ["--symlink", os.readlink(top), top] if os.path.islink(top) else ["--ro-bind-try", top, top]
    return words


def _chown_to_nobody(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in (".", *names):
            os.lchown(f"{parent}/{name}", NOBODY, NOBODY)
