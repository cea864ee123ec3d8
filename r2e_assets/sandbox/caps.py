"""Measures what a session uses, and ends the processes that take it past a cap.

This is part of the session's server, and keeps to the same parts of the standard library as server.py.
"""

import _signal  # type: ignore[import-not-found]
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Processes = dict[int, tuple[int, int]]  # by id, each one's session id and resident bytes

# Above the verifier's own caps, so that it is the verifier that stops a patch, and a reward is written.
MEMORY_MB = 6144  # for processes and for the files that are held in memory, together
PROCESSES = 2048
MEMORY_FILES_MB = 4096
DISK_MB = 10240
MAX_TASKS = 4 * PROCESSES  # the kernel's own cap, which counts threads too
_INODE_BYTES = 1024  # what the kernel spends on a file in memory, even an empty one
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Caps:
    def __init__(self, memory_folders: "list[bytes]", disk_folders: "list[bytes]") -> None:
        """Each memory folder is a filesystem of this session's own. The disk is shared with others."""
        self.memory_folders = memory_folders
        self.disk = _Disk(disk_folders) if disk_folders else None
        self.last_files_bytes = 0
        self.older: set[int] = set()  # the processes that were there before the latest command
        self.dying: set[int] = set()  # thousands take a while to end, and must not count against the next command
        self.is_verifier = False
        self.had_stray_flood = False  # whether the last flood of processes came from the background

    def note_new_command(self, script: bytes) -> None:
        self.older, self.is_verifier = process_ids(), b"/tests/test.sh" in script

    def enforce(self, leader: int) -> "tuple[bytes, list[int]]":
        """Returns the cap that was passed, if one was, and the processes that were killed for it.

        `leader` is the latest command's first process. Each call goes one step further while the cap is passed.
        """
        files_bytes = self.files_bytes()
        has_grown, self.last_files_bytes = files_bytes > self.last_files_bytes, files_bytes
        running = processes()
        self.dying &= running.keys()
        running = {pid: running[pid] for pid in running.keys() - self.dying}
        if len(running) > PROCESSES:
            cap = b"processes"
        elif (has_grown and files_bytes > MEMORY_FILES_MB << 20) or (self.disk and self.disk.is_overfilled()):
            cap = b"disk"
        elif files_bytes + sum(size for _, size in running.values()) > MEMORY_MB << 20:
            cap = b"memory"
        else:
            return b"", []
        killed = kill(lambda frozen: self._culprits(cap, frozen, leader))
        self.dying.update(killed)
        return cap, killed

    def files_bytes(self) -> int:
        """Returns the memory that the session's files take."""
        return sum(
            (each.f_blocks - each.f_bfree) * each.f_frsize + (each.f_files - each.f_ffree) * _INODE_BYTES
            for each in map(os.statvfs, self.memory_folders)
        )

    def _culprits(self, cap: bytes, running: "Processes", leader: int) -> "list[int]":
        newer = [pid for pid in running if pid not in self.older]
        largest = max(running, key=lambda pid: running[pid][1], default=None)
        if cap == b"memory" and largest in self.older:
            return [largest]
        if cap == b"processes" and not self.is_verifier and leader not in running:
            # What floods again after its newer processes were killed must be one of the older ones.
            is_repeated, self.had_stray_flood = self.had_stray_flood, not self.had_stray_flood
            if is_repeated:
                return list(running)
        # A verifier runs the tests in a session of their own. It is spared, so that it can write their reward.
        tests = [pid for pid in newer if self.is_verifier and running[pid][0] != leader]
        return tests or newer or list(running)


class _Disk:
    """Folders on a disk that others write to as well, so that its free space is only a hint."""

    def __init__(self, folders: "list[bytes]") -> None:
        self.folders, self.since = folders, time.time()
        self.free = self._free_bytes()
        self.cap = min(DISK_MB << 20, self.free // 2)
        self.written = 0

    def is_overfilled(self) -> bool:
        """Tells whether the session has written past its cap, and more since the last time that this was so."""
        free = self._free_bytes()
        self.free = max(self.free, free)
        if self.free - free <= max(self.cap - self.written, self.cap // 64):
            return False
        before, self.free, self.written = self.written, free, self._written_bytes()
        return self.written > max(before, self.cap)

    def _free_bytes(self) -> int:
        status = os.statvfs(self.folders[0])
        return status.f_bavail * status.f_frsize

    def _written_bytes(self) -> int:
        total, todo = 0, list(self.folders)
        while todo:
            folder = todo.pop()
            if folder in (b"/proc", b"/sys"):
                continue
            try:
                for entry in os.scandir(folder):
                    status = entry.stat(follow_symlinks=False)
                    total += status.st_blocks * 512 if status.st_ctime >= self.since else 0
                    if entry.is_dir(follow_symlinks=False):
                        todo.append(entry.path)
            except OSError:
                continue
        return total


def process_ids() -> "set[int]":
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}


def processes(ids: "set[int] | None" = None) -> "Processes":
    """Returns the live processes, of these or of all but this one."""
    found = {}
    for pid in process_ids() if ids is None else ids:
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(4096).rpartition(b")")[2].split()
            if fields[0] != b"Z" or fields[17] != b"1":  # one whose first thread has ended may have others
                found[pid] = int(fields[3]), int(fields[21]) * _PAGE_BYTES
        except (OSError, IndexError):
            continue
    return found


def kill(choose: "Callable[[Processes], list[int]]") -> "list[int]":
    """Kills the chosen processes. All stand still meanwhile, so that none gets away by forking."""
    _send(-1, _signal.SIGSTOP)
    seen = processes()
    victims, killed = choose(seen), []
    sessions = {seen[pid][0] for pid in victims}
    while victims:
        for pid in victims:
            _send(pid, _signal.SIGKILL)
        killed += victims
        # A fork that was under way may have finished since.
        late = processes(process_ids() - seen.keys())
        victims = [pid for pid, (session, _) in late.items() if session in sessions]
        seen.update(late)
    _send(-1, _signal.SIGCONT)
    return killed


def _send(pid: int, signal: int) -> None:
    if os.getpid() != 1:  # anywhere else, -1 would stand for all of the user's processes
        raise RuntimeError("only a sandbox's first process may signal the others")
    try:  # noqa: SIM105
        os.kill(pid, signal)
    except OSError:
        pass
