"""A session is a running copy of an image. Its files and background processes last until it is closed."""

import os
import re
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from r2e_assets.core.errors import Fault
from r2e_assets.sandbox import caps, server

# The server is one program to its interpreter, so its import of caps.py gives way to that file's text.
SERVER_SOURCE = Path(caps.__file__).read_text() + re.sub(
    rf"from {caps.__name__} import .*", "", Path(server.__file__).read_text()
)
_KILLED = 137  # the exit code of a command that was stopped
_MAX_REPLY_BYTES = 2 * server.MAX_FILES_BYTES
_MAX_ARGUMENT_BYTES = 100_000  # the kernel takes no argument of more than 128 KB
_TRANSFER_SEC = 300
_GRACE_SEC = 30  # the server stops a command at its time-out; past this the server itself is stuck
_WATCH_SEC = 0.1


class Finished(NamedTuple):
    code: int
    stdout: bytes = b""  # only the end of each stream is kept
    stderr: bytes = b""
    stopped: str = ""  # the cap that ended the command, if one did: time, memory, processes or disk

    @property
    def log(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


class Refused(Fault):
    """The session works, but could not do this one thing, such as write where a file cannot be."""

    def __init__(self, errno: int, reason: str) -> None:
        super().__init__(f"the sandbox failed: {reason}")
        self.errno, self.reason = errno, reason


class Connection(Protocol):
    """The streams of a sandbox's process 1, which runs server.py."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Waits for some bytes. Returns none once the sandbox has ended."""

    def kill(self) -> None: ...

    def close(self) -> str:
        """Ends the sandbox and waits for that. Returns what it said on standard error."""


class Session:
    """Commands run in /workspace, one at a time. A failure of the sandbox itself raises Fault."""

    def __init__(
        self,
        connection: Connection,
        env: Mapping[str, str] | None = None,
        memory_folders: Sequence[str] = (),
        disk_folders: Sequence[str] = (),
    ) -> None:
        """What is written in the folders is capped."""
        self._connection, self._env = connection, env or {}
        self._unread = bytearray()
        self._is_open, self._owner = True, os.getpid()
        self._turn, self._sending = threading.RLock(), threading.RLock()
        self.ended_at_cap = ""  # the cap for which the whole session was ended, if it was
        folders = [server.encode(list(map(os.fsencode, each))) for each in (memory_folders, disk_folders)]
        try:
            self._request([b"begin", *folders])
        except Refused:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self._is_open

    def exec(
        self, script: str, seconds: float, env: Mapping[str, str] | None = None, cancel: threading.Event | None = None
    ) -> Finished:
        """Runs a bash script. A cap ends the script alone, and so does setting `cancel` from another thread."""
        text = script.encode(errors="replace")
        with self._turn:
            try:
                if len(text) > _MAX_ARGUMENT_BYTES:
                    self.put({"/tmp/.r2e-command": text})
                    text = b'eval "$(</tmp/.r2e-command)"'
                request = [b"exec", text, b"%f" % seconds, *self._variables(env)]
                return _finished(self._request(request, seconds + _GRACE_SEC, cancel))
            except Fault:
                if not self.ended_at_cap:
                    raise
                return Finished(_KILLED, stopped=self.ended_at_cap)

    def terminal(self, script: str, env: Mapping[str, str], show: Callable[[bytes], object]) -> Finished:
        """Runs a bash script on a terminal, and gives its output to `show`. Other threads may `press` and `resize`."""
        request = [b"terminal", script.encode(), *self._variables(env)]
        return _finished(self._request(request, float("inf"), show=show))

    def press(self, keys: bytes) -> None:
        self._notify([b"keys", keys])

    def resize(self, rows: int, columns: int) -> None:
        self._notify([b"size", struct.pack("4H", rows, columns, 0, 0)])

    def end_processes(self) -> None:
        """Kills whatever the commands left running."""
        self._request([b"end_processes"])

    def put(self, files: Mapping[str, bytes]) -> None:
        """Writes files, by their paths in the sandbox."""
        self._request([b"put", *(field for path, content in files.items() for field in (os.fsencode(path), content))])

    def read(self, path: str) -> bytes:
        return b"".join(self._request([b"read", os.fsencode(path)]))

    def get(self, *paths: str) -> dict[str, bytes]:
        """Returns the plain files at or below these paths. Their names come from the sandbox, and are untrusted."""
        fields = self._request([b"get", *map(os.fsencode, paths)])
        return {os.fsdecode(path): content for path, content in zip(fields[::2], fields[1::2], strict=False)}

    def close(self) -> None:
        """Ends the session, and with it a command that another thread is waiting for."""
        if self._is_open and self._owner == os.getpid():
            # A forked process may hold a copy of the stream, so to close ours would not be enough.
            self._notify([b"close"])
            with self._turn:
                self._release()

    def _release(self) -> str:
        with self._sending:
            if not self._is_open:
                return ""
            self._is_open = False
        return self._connection.close()

    def _variables(self, env: Mapping[str, str] | None) -> list[bytes]:
        return [os.fsencode(text) for pair in {**self._env, **(env or {})}.items() for text in pair]

    def _notify(self, fields: list[bytes]) -> None:
        """Sends a message that has no reply."""
        with self._sending, suppress(OSError):
            if self._is_open:
                self._connection.send(server.encode(fields))

    def _request(
        self,
        fields: list[bytes],
        seconds: float = _TRANSFER_SEC,
        cancel: threading.Event | None = None,
        show: Callable[[bytes], object] | None = None,
    ) -> list[bytes]:
        """Sends the fields, and returns those of the reply."""
        if self._owner != os.getpid():
            raise Fault("a session cannot be used in a forked process: open one there")
        with self._turn:
            if not self._is_open:
                raise Fault("the sandbox failed: its session has ended")
            try:
                with self._watching(seconds, cancel):
                    self._notify(fields)
                    while (reply := self._reply())[:1] == [b"shown"] and show:
                        show(reply[1])
            except BaseException:
                self._connection.kill()
                self._release()
                raise
            match reply:
                case [b"ok", *results]:
                    return results
                case [b"error", errno, reason]:
                    raise Refused(int(errno), reason.decode(errors="replace"))
                case [b"ended", cap]:
                    self.ended_at_cap = cap.decode()
            raise Fault(f"the sandbox failed: {self._release().strip() or 'it ended before its command did'}")

    def _reply(self) -> list[bytes]:
        """Returns nothing if the sandbox has ended."""
        with suppress(OSError, EOFError):
            size = int.from_bytes(self._read(server.HEADER_BYTES), "big")
            if size <= _MAX_REPLY_BYTES:
                return server.decode(self._read(size))
        return []

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not (chunk := self._connection.receive()):
                raise EOFError
            self._unread += chunk
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    @contextmanager
    def _watching(self, seconds: float, cancel: threading.Event | None) -> Iterator[None]:
        """Passes a cancellation on, and kills from outside a sandbox that does not answer."""
        deadline, answered = time.monotonic() + seconds, threading.Event()

        def watch() -> None:
            while not answered.wait(_WATCH_SEC if cancel else min(seconds, _TRANSFER_SEC) / 10):
                if time.monotonic() > deadline:
                    self._connection.kill()
                    return
                if cancel and cancel.is_set():
                    with self._sending:
                        if not answered.is_set():  # or it might reach the next command
                            self._notify([b"cancel"])

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            answered.set()


def _finished(fields: list[bytes]) -> Finished:
    code, stopped, stdout, stderr = fields
    return Finished(int(code), stdout, stderr, stopped.decode())
