"""A Docker container whose process 1 is the session server."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.errors import DockerException
from docker.utils.socket import STDOUT, SocketError, frames_iter

from r2e_assets.core.errors import Fault
from r2e_assets.sandbox.caps import MAX_TASKS, MEMORY_MB
from r2e_assets.sandbox.server import MAX_OUTPUT_BYTES
from r2e_assets.sandbox.session import SERVER_SOURCE

# Docker writes no /etc/hosts for a container whose network is disabled, which starts quicker.
_LOCALHOST = r"printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >/etc/hosts"
_WITH_LOCALHOST = ("bash", "-c", f'{_LOCALHOST}; exec "$@"', "bash")


@contextmanager
def daemon_errors() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise Fault(f"Docker failed: {error}") from error


class Container:
    """A session's Connection. All goes through the container's own streams, since `docker exec` starts a process."""

    def __init__(self, api: Any, image: str, network_mode: str) -> None:
        self._api, self._errors = api, b""
        is_offline = network_mode == "none"
        limits = api.create_host_config(
            auto_remove=True,
            network_mode=network_mode,
            mem_limit=f"{MEMORY_MB}m",
            memswap_limit=f"{MEMORY_MB}m",
            pids_limit=MAX_TASKS,
            security_opt=["no-new-privileges"],
            log_config={"type": "none"},
        )
        with daemon_errors():
            self._id = api.create_container(
                image,
                entrypoint=[*(_WITH_LOCALHOST if is_offline else ()), "python3", "-ISBc", SERVER_SOURCE],
                working_dir="/workspace",
                stdin_open=True,
                host_config=limits,
                labels=["r2e"],
                network_disabled=is_offline,
            )["Id"]
            try:
                self._stream = api.attach_socket(self._id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
                api.start(self._id)
            except BaseException:
                api.remove_container(self._id, force=True)
                raise
        self._socket = getattr(self._stream, "_sock", self._stream)
        self._frames = frames_iter(self._stream, tty=False)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> bytes:
        with suppress(SocketError):
            for stream, chunk in self._frames:
                if stream == STDOUT:
                    return bytes(chunk)
                self._errors = (self._errors + chunk)[-MAX_OUTPUT_BYTES:]
        return b""

    def kill(self) -> None:
        with suppress(DockerException, OSError):
            self._api.kill(self._id)

    def close(self) -> str:
        self.kill()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._stream._response.close()
        return self._errors.decode(errors="replace")
