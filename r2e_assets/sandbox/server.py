"""Process 1 of every session: it runs commands and moves files for the host, over its standard input and output.

It runs inside the sandbox, so it uses only the standard library of Python 3.8, and only the parts that load quickly.
A message is a list of byte strings. Nothing inside the sandbox can signal or trace process 1, and all else ends when
it does.
"""

import _ctypes  # `ctypes` would add a quarter to the start-up time
import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, a third of the start-up time
import errno
import os
import resource
import select
import stat
import time

from r2e_assets.sandbox.caps import MAX_TASKS, MEMORY_MB, Caps, kill

MAX_OUTPUT_BYTES = 1 << 20
MAX_FILES_BYTES = 256 << 20
HEADER_BYTES = 8
INIT_NAME = "r2e-init"  # the collect command knows by this that the container's other processes are the agent's
_MAX_FILE_BYTES = 4 << 30
_CHUNK_BYTES = 1 << 20
_CHECK_SEC = 0.1
_REQUESTS, _REPLIES = 0, 1
_PR_SET_DUMPABLE = 4


def encode(fields: "list[bytes]") -> bytes:
    body = b"".join(part for field in fields for part in (_header(field), field))
    return _header(body) + body


def decode(body: bytes) -> "list[bytes]":
    """Returns the fields of a message whose own header has been taken off."""
    fields, at = [], 0
    while at < len(body):
        start = at + HEADER_BYTES
        at = start + int.from_bytes(body[at:start], "big")
        fields.append(body[start:at])
    return fields


def _header(data: bytes) -> bytes:
    return len(data).to_bytes(HEADER_BYTES, "big")


class Server:
    def __init__(self) -> None:
        with open("/proc/self/environ", "rb") as file:  # as it was before Python added to it
            self.env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        self.caps = Caps([], [])
        self.outputs: dict[int, bytearray] = {}  # the pipes that some process still writes to
        self.leader = 0  # the latest command's process id
        self.status: int | None = None  # how that process ended
        self.stopped = b""  # why we ended it, if we did
        self.has_children, self.next_check = False, 0.0
        self.child_ended, notifier = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)

    def serve(self) -> None:
        methods = (self.begin, self.exec, self.terminal, self.end_processes, self.put, self.read, self.get)
        actions = {method.__name__.encode(): method for method in methods}
        while True:
            while not self._wait(None):
                pass
            action, *fields = _receive()
            if action not in actions:
                continue  # it was meant for a command that has ended since
            try:
                reply = [b"ok", *actions[action](fields)]
            except (OSError, ValueError) as error:
                reply = [b"error", b"%d" % (getattr(error, "errno", 0) or 0), str(error).encode(errors="replace")]
            _reply(reply)

    def begin(self, fields: "list[bytes]") -> "list[bytes]":
        """Takes the lists of the folders that are in memory, and of those on a disk."""
        self.caps = Caps(*(decode(field[HEADER_BYTES:]) for field in fields))
        for folder in ("/logs/verifier", "/logs/artifacts"):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o777)  # as Harbor leaves them
        _confine()
        return []

    def exec(self, fields: "list[bytes]") -> "list[bytes]":
        """Takes a script, its seconds and its variables. Returns its exit code, the cap that it hit, and its output."""
        script, seconds, *variables = fields
        pipes = [os.pipe(), os.pipe()]
        kept = [self.outputs.setdefault(reader, bytearray()) for reader, _ in pipes]
        streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        streams += [(os.POSIX_SPAWN_DUP2, writer, number) for number, (_, writer) in enumerate(pipes, 1)]
        try:
            self._spawn(script, variables, streams)
        finally:
            for _, writer in pipes:
                os.close(writer)
        deadline = time.monotonic() + float(seconds)
        while self.status is None:
            if not self.stopped and time.monotonic() >= deadline:
                self._stop(b"time")
            if self._wait(None if self.stopped else deadline - time.monotonic()) and _receive() == [b"cancel"]:
                self._stop(b"cancelled")
        self._wait(0)  # one read takes all that a pipe can hold
        return [*self._ending(), *(bytes(output[-MAX_OUTPUT_BYTES:]) for output in kept)]

    def terminal(self, fields: "list[bytes]") -> "list[bytes]":
        """Runs a script on a terminal, with no time limit. Keys, sizes and output pass as messages meanwhile."""
        import fcntl
        import termios

        script, *variables = fields
        master, slave = os.openpty()
        os.set_blocking(master, False)
        shown = self.outputs.setdefault(master, bytearray())
        streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0)]
        unsent = bytearray()
        try:
            self._spawn(script, variables, [*streams, (os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)])
            while self.status is None or select.select([master], [], [], 0)[0]:
                action, *values = _receive() if self._wait(0.01 if unsent else None) else [b""]
                if action == b"size":
                    fcntl.ioctl(master, termios.TIOCSWINSZ, values[0])
                elif action == b"keys":
                    unsent += values[0]
                if unsent and select.select([], [master], [], 0)[1]:
                    del unsent[: os.write(master, unsent)]
                if shown:
                    _reply([b"shown", bytes(shown)])
                    shown.clear()
                if self.status is not None:
                    self.end_processes([])  # or one that goes on printing would keep the terminal open
        finally:
            del self.outputs[master]
            os.close(master)
            os.close(slave)
        return [*self._ending(), b"", b""]

    def end_processes(self, fields: "list[bytes]") -> "list[bytes]":
        kill(list)
        return []

    def put(self, fields: "list[bytes]") -> "list[bytes]":
        """Takes paths and their contents in turn."""
        _enter_workspace()
        for path, content in zip(fields[::2], fields[1::2]):
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            with open(path, "wb", opener=_open_plain_file) as file:
                file.write(content)
        return []

    def read(self, paths: "list[bytes]") -> "list[bytes]":
        """Returns one file's content, whole. A link is followed."""
        _enter_workspace()
        with open(paths[0], "rb", opener=_open_plain_file) as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILES_BYTES:
                raise OSError(errno.EFBIG, f"File larger than {MAX_FILES_BYTES >> 20} MB")
            return [file.read(size)]

    def get(self, paths: "list[bytes]") -> "list[bytes]":
        """Returns the paths and contents of the plain files at or below these paths. A link is not followed."""
        _enter_workspace()
        found, room = [], MAX_FILES_BYTES
        while paths:
            path = paths.pop()
            try:
                mode = os.lstat(path).st_mode
                if stat.S_ISDIR(mode):
                    paths += [os.path.join(path, name) for name in os.listdir(path)]
                elif stat.S_ISREG(mode) and room > 0:
                    with open(path, "rb", opener=_open_plain_file) as file:
                        found += [path, file.read(min(room, os.fstat(file.fileno()).st_size))]
                    room -= len(found[-1]) + len(path)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
        return found

    def _spawn(self, script: bytes, variables: "list[bytes]", streams: "list[tuple[object, ...]]") -> None:
        _enter_workspace()
        self.caps.note_new_command(script)
        env = {**self.env, **dict(zip(variables[::2], variables[1::2]))}
        ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)  # by Python, and a child would inherit that
        self.leader = os.posix_spawn(
            "/bin/bash", [b"bash", b"-c", script], env, file_actions=streams, setsid=True, setsigdef=ignored
        )
        self.status, self.stopped, self.has_children = None, b"", True

    def _stop(self, why: bytes) -> None:
        """Ends the command, but not what it detached from itself."""
        self.stopped = why
        kill(lambda running: [pid for pid, (session, _) in running.items() if session == self.leader])

    def _ending(self) -> "list[bytes]":
        status = self.status or 0
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        self._check_files()
        return [b"%d" % code, self.stopped]

    def _check_files(self) -> None:
        """Ends the session when commands that were stopped have, between them, filled all of its memory."""
        if self.caps.files_bytes() > MEMORY_MB << 20:
            _reply([b"ended", b"disk"])
            os._exit(0)

    def _wait(self, seconds: "float | None") -> bool:
        """Takes in output, reaps children and enforces the caps, once. Returns whether the host has written."""
        poll = select.poll()
        for descriptor in (_REQUESTS, self.child_ended, *self.outputs):
            poll.register(descriptor, select.POLLIN)
        if self.has_children:
            seconds = _CHECK_SEC if seconds is None else min(seconds, _CHECK_SEC)
        ready = {descriptor for descriptor, _ in poll.poll(None if seconds is None else max(0, seconds) * 1000)}
        for descriptor in ready & self.outputs.keys():
            if chunk := os.read(descriptor, _CHUNK_BYTES):
                self.outputs[descriptor] += chunk
                del self.outputs[descriptor][:-MAX_OUTPUT_BYTES]
            else:
                del self.outputs[descriptor]
                os.close(descriptor)
        if self.child_ended in ready:
            os.read(self.child_ended, _CHUNK_BYTES)
            self._reap()
        if self.has_children and time.monotonic() >= self.next_check:
            cap, killed = self.caps.enforce(self.leader)
            self.stopped = cap if self.leader in killed else self.stopped
            self.next_check = time.monotonic() + _CHECK_SEC
            self._check_files()
        return _REQUESTS in ready

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self.has_children = False
                return
            if not pid:
                return
            if pid == self.leader:
                self.status = status


def _confine() -> None:
    """Sets the limits that every command inherits, and puts this process out of their reach."""
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: _MAX_FILE_BYTES, resource.RLIMIT_NPROC: MAX_TASKS}
    for kind, value in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (value if ceiling == resource.RLIM_INFINITY else min(value, ceiling),) * 2)
    # When the machine runs out of memory, the kernel is to end a sandbox's process, and not the trainer.
    for name, text in (("oom_score_adj", b"1000"), ("comm", INIT_NAME.encode())):
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text)
    _ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"), (_PR_SET_DUMPABLE, 0))  # type: ignore[arg-type]


def _enter_workspace() -> None:
    """A command may have replaced the folder, or removed it."""
    try:
        os.chdir("/workspace")
    except OSError:
        os.chdir("/")


def _open_plain_file(path: "str | bytes", flags: int) -> int:
    """Refuses a pipe or a device, which could hold the server up, or be one of its own streams."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a plain file")
    return descriptor


def _reply(fields: "list[bytes]") -> None:
    unsent = memoryview(encode(fields))
    while unsent:
        unsent = unsent[os.write(_REPLIES, unsent) :]


def _receive() -> "list[bytes]":
    fields = decode(_receive_bytes(int.from_bytes(_receive_bytes(HEADER_BYTES), "big")))
    if fields == [b"close"]:
        os._exit(0)
    return fields


def _receive_bytes(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(_REQUESTS, min(size - len(data), _CHUNK_BYTES))
        if not chunk:
            os._exit(0)  # r2e has ended
        data += chunk
    return bytes(data)


if __name__ == "__main__":
    Server().serve()
