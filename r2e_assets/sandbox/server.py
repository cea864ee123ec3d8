"""Process 1 of every session: it runs commands and moves files for the host, over its standard input and output.

It runs inside the sandbox, so it uses only the standard library of Python 3.8, and only the parts that load quickly.
A message is a list of byte strings. Nothing inside the sandbox can signal process 1, and all else ends when it does.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`, a third of the start-up time
import os
import resource
import select
import stat
import time

MAX_OUTPUT_BYTES = 1 << 20
MAX_FILES_BYTES = 256 << 20
HEADER_BYTES = 8
_MAX_FILE_BYTES = 4 << 30
_CHUNK_BYTES = 1 << 20
_REQUESTS, _REPLIES = 0, 1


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
        self.outputs: dict[int, bytearray] = {}  # the pipes that some process still writes to
        self.statuses: dict[int, int | None] = {}  # of the command that is running, by its process id
        self.child_ended, notifier = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)

    def serve(self) -> None:
        for folder in ("/logs/verifier", "/logs/artifacts"):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o777)  # as Harbor leaves them
        actions = {b"exec": self.exec, b"put": self.put, b"get": self.get}
        reply = [b"ok"]
        while True:
            unsent = memoryview(encode(reply))
            while unsent:
                unsent = unsent[os.write(_REPLIES, unsent) :]
            while not self._wait(None):
                pass
            action, *fields = decode(_receive(int.from_bytes(_receive(HEADER_BYTES), "big")))
            try:
                reply = [b"ok", *actions[action](fields)]
            except (OSError, ValueError) as error:
                reply = [b"error", str(error).encode(errors="replace")]

    def exec(self, fields: "list[bytes]") -> "list[bytes]":
        """Takes a script, its seconds and its variables. Returns its exit code, the cap that it hit, and its output."""
        script, seconds, *variables = fields
        env = {**self.env, **dict(zip(variables[::2], variables[1::2]))}
        pipes = [os.pipe(), os.pipe()]
        kept = [self.outputs.setdefault(reader, bytearray()) for reader, _ in pipes]
        streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        streams += [(os.POSIX_SPAWN_DUP2, writer, number) for number, (_, writer) in enumerate(pipes, 1)]
        try:
            ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)  # by Python, and a child would inherit that
            pid = os.posix_spawnp(
                "bash", [b"bash", b"-c", script], env, file_actions=streams, setsid=True, setsigdef=ignored
            )
        finally:
            for _, writer in pipes:
                os.close(writer)
        self.statuses = {pid: None}
        deadline, stopped = time.monotonic() + float(seconds), b""
        while (status := self.statuses[pid]) is None:
            if not stopped and time.monotonic() >= deadline:
                os.killpg(pid, _signal.SIGKILL)
                stopped = b"time"
            if self._wait(None if stopped else max(0, deadline - time.monotonic())):
                os._exit(1)  # the host sends nothing during a command, so it has gone
        self._wait(0)  # one read takes all that a pipe can hold
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
        return [b"%d" % code, stopped, *(bytes(output[-MAX_OUTPUT_BYTES:]) for output in kept)]

    def put(self, fields: "list[bytes]") -> "list[bytes]":
        """Takes paths and their contents in turn."""
        for path, content in zip(fields[::2], fields[1::2]):
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)
        return []

    def get(self, paths: "list[bytes]") -> "list[bytes]":
        """Returns the paths and contents of the plain files at or below these paths. A link is not followed."""
        found, room = [], MAX_FILES_BYTES
        while paths:
            path = paths.pop()
            try:
                mode = os.lstat(path).st_mode
                if stat.S_ISDIR(mode):
                    paths += [os.path.join(path, name) for name in os.listdir(path)]
                elif stat.S_ISREG(mode) and room > 0:
                    with open(path, "rb") as file:
                        found += [path, file.read(min(room, os.fstat(file.fileno()).st_size))]
                    room -= len(found[-1]) + len(path)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
        return found

    def _wait(self, seconds: "float | None") -> bool:
        """Takes in output and reaps children, once. Returns whether the host has written or hung up."""
        poll = select.poll()
        for descriptor in (_REQUESTS, self.child_ended, *self.outputs):
            poll.register(descriptor, select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000)}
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
        return _REQUESTS in ready

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self.statuses:
                self.statuses[pid] = status


def _receive(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(_REQUESTS, min(size - len(data), _CHUNK_BYTES))
        if not chunk:
            os._exit(0)  # the session is closed, or r2e has ended
        data += chunk
    return bytes(data)


if __name__ == "__main__":
    Server().serve()
