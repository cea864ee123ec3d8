"""Runs a command under caps on time, memory, process count and output."""

from __future__ import annotations

import contextlib
import os
import select
import selectors
import signal
import subprocess
import time
from typing import Any, NamedTuple, Sequence

_POLL_SEC = 0.25
_GATHER_MS, _TRICKLE_BYTES = 20, 16 << 10
_PAGE = os.sysconf("SC_PAGE_SIZE")
MAX_OUTPUT_BYTES = 1 << 20
MAX_REPORT_BYTES = 256 << 20


class Limits(NamedTuple):
    seconds: float
    memory_mb: int = 4096
    processes: int = 256


class Finished(NamedTuple):
    code: int
    output: bytes  # the end of both streams
    stopped: str = ""  # the cap that ended it, if one did
    report: bytes = b""


def run(command: Sequence[str], limits: Limits, report_fd: int = -1, adopts: bool = False, **popen: Any) -> Finished:
    """`report_fd` is read beside the output. A caller that `adopts` orphans has all of its descendants counted."""
    older = process_ids()
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **popen
    )
    with process:
        return follow(process, os.getpid() if adopts else process.pid, older, limits, report_fd)


def follow(process: Any, root: int, older: set[str], limits: Limits, report_fd: int) -> Finished:
    """Reads a started process until it ends, or until the processes below `root` are past a cap."""
    output, report, stopped = bytearray(), bytearray(), ""
    started = checked = time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, output)
        if report_fd >= 0:
            selector.register(report_fd, selectors.EVENT_READ, report)
        hang_up, closed, chunk = select.poll(), False, b""
        hang_up.register(process.stdout, 0)
        while not stopped:
            if 0 < len(chunk) < _TRICKLE_BYTES:  # a runner writes for each test, and each waking here costs as much
                hang_up.poll(_GATHER_MS)
            ended, chunk = process.poll() is not None, b""
            ready = selector.select(0 if ended else 0.001 if closed else _POLL_SEC)
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 16)
                key.data.extend(chunk)
                if not chunk:
                    selector.unregister(key.fd)
                    closed = True
            if ended and not ready:
                break
            if len(output) > 2 * MAX_OUTPUT_BYTES:
                del output[:-MAX_OUTPUT_BYTES]
            now = time.monotonic()
            if now - checked >= _POLL_SEC:
                checked = now
                if now - started > limits.seconds:
                    stopped = "time"
                else:
                    stopped = exceeded_cap(limits.memory_mb, limits.processes, descendants(root, older))
            if len(report) > MAX_REPORT_BYTES:
                stopped = "output"
    process.kill()
    return Finished(process.wait(), bytes(output[-MAX_OUTPUT_BYTES:]), stopped, bytes(report))


def end_descendants() -> None:
    """Kills every process below this one, which must be a subreaper, and returns only when none is left."""
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for pid in descendants(os.getpid(), set()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def process_ids() -> set[str]:
    return set(os.listdir("/proc"))


def exceeded_cap(memory_mb: int, processes: int, pages: dict[int, int]) -> str:
    """Names the cap that these processes are over, if there is one."""
    if len(pages) > processes:
        return "processes"
    return "memory" if sum(pages.values()) * _PAGE > memory_mb << 20 else ""


def descendants(root: int, older: set[str]) -> dict[int, int]:
    """Returns the resident pages of each process below `root`. Those in `older` were there before it."""
    names = process_ids()
    older &= names  # the number of one that has ended may be given out again
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, names - older):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(name), int(fields[21])))
    found, todo = {}, [root]
    while todo:
        for pid, pages in children.pop(todo.pop(), []):
            found[pid] = pages
            todo.append(pid)
    return found
