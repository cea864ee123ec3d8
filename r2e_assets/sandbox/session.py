"""A session is a running copy of an image. Its files and background processes last until it is closed."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from r2e_assets.core.errors import Fault
from r2e_assets.sandbox import server

SERVER_SOURCE = Path(server.__file__).read_text()
_MAX_REPLY_BYTES = 2 * server.MAX_FILES_BYTES
_TRANSFER_SEC = 300
_GRACE_SEC = 30  # the server stops a command at its time-out; past this the server itself is stuck
_WATCH_SEC = 0.25


class Finished(NamedTuple):
    code: int
    stdout: bytes = b""  # only the end of each stream is kept
    stderr: bytes = b""
    stopped: str = ""  # the cap that ended the command, if one did

    @property
    def log(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


class Connection(Protocol):
    """The streams of a sandbox's process 1, which runs server.py."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Waits for some bytes. Returns none once the sandbox has ended."""

    def exceeded_cap(self) -> str:
        """Names a cap that the sandbox is over, for one whose caps the kernel does not enforce."""

    def kill(self) -> None: ...

    def close(self) -> str:
        """Ends the sandbox and waits for that. Returns what it said on standard error."""


class Session:
    """Commands run in /workspace, one at a time. A failure of the sandbox itself raises Fault."""

    def __init__(self, connection: Connection, env: Mapping[str, str] | None = None) -> None:
        self._connection, self._env = connection, env or {}
        self._unread = bytearray()
        self._is_open = True
        self._stopped = ""  # the cap for which the whole session was ended
        self._request([], _TRANSFER_SEC)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self._is_open

    def exec(self, script: str, seconds: float, env: Mapping[str, str] | None = None) -> Finished:
        """Runs a bash script. The cap on time ends the script alone; those on memory and processes end the session."""
        variables = [os.fsencode(text) for pair in {**self._env, **(env or {})}.items() for text in pair]
        try:
            fields = self._request([b"exec", os.fsencode(script), b"%f" % seconds, *variables], seconds + _GRACE_SEC)
        except Fault:
            if not self._stopped:
                raise
            return Finished(-9, stopped=self._stopped)
        match fields:
            case [code, b"" | b"time" as stopped, stdout, stderr] if code.isdigit():
                return Finished(int(code), stdout, stderr, stopped.decode())
        raise Fault("the sandbox failed: its answer is garbled")

    def put(self, files: Mapping[str, bytes]) -> None:
        """Writes files, by their paths in the sandbox."""
        fields = [field for path, content in files.items() for field in (os.fsencode(path), content)]
        self._request([b"put", *fields], _TRANSFER_SEC)

    def get(self, *paths: str) -> dict[str, bytes]:
        """Returns the plain files at or below these paths. Their names come from the sandbox, and are untrusted."""
        fields = self._request([b"get", *map(os.fsencode, paths)], _TRANSFER_SEC)
        return {os.fsdecode(path): content for path, content in zip(fields[::2], fields[1::2], strict=False)}

    def close(self) -> None:
        self._close()

    def _close(self) -> str:
        if not self._is_open:
            return ""
        self._is_open = False
        return self._connection.close()

    def _request(self, fields: list[bytes], seconds: float) -> list[bytes]:
        """Sends the fields, if there are any, and returns those of the reply."""
        if not self._is_open:
            raise Fault("the sandbox failed: its session has ended")
        reply = []
        try:
            with self._watching(seconds), suppress(OSError, EOFError):
                if fields:
                    self._connection.send(server.encode(fields))
                size = int.from_bytes(self._read(server.HEADER_BYTES), "big")
                reply = server.decode(self._read(size)) if size <= _MAX_REPLY_BYTES else []
        except BaseException:
            self._close()
            raise
        match reply:
            case [b"ok", *results]:
                return results
            case [b"error", message]:
                raise Fault(f"the sandbox failed: {message.decode(errors='replace')}")
        raise Fault(f"the sandbox failed: {self._close().strip() or 'it ended before its command did'}")

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not (chunk := self._connection.receive()):
                raise EOFError
            self._unread += chunk
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    @contextmanager
    def _watching(self, seconds: float) -> Iterator[None]:
        """Kills the sandbox from outside if it passes a cap, since nothing inside it can be trusted to."""
        deadline, answered = time.monotonic() + seconds, threading.Event()

        def watch() -> None:
            while not answered.wait(_WATCH_SEC):
                self._stopped = "time" if time.monotonic() > deadline else self._connection.exceeded_cap()
                if self._stopped:
                    self._connection.kill()
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            answered.set()
