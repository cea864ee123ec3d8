"""Starts real servers on loopback, and ends them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.drive import need

PATIENCE_SEC = 1200


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SEC
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, port=None, **popen):
    """A process and its children. With `port`, it yields once that answers."""
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **popen)
    try:
        wait_for(lambda: not port or listens(port) or process.poll() is not None)
        assert process.poll() is None
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def postgres():
    """Debian's server, with a user and a database named dagster. Yields its address."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("postgresql/initdb")).parent
    need(programs / "initdb")
    user, port = {"user": "postgres"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        if user:
            shutil.chown(folder, "postgres")
        subprocess.run(
            [programs / "initdb", "-N", "-A", "trust", "-U", "dagster", "-E", "UTF8", folder],
            check=True,
            cwd=folder,
            **user,
        )
        server = subprocess.Popen(
            [programs / "postgres", "-D", folder, "-k", folder, "-h", "127.0.0.1", "-p", str(port), "-F"],
            cwd=folder,
            **user,
        )
        try:
            create = [programs / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "dagster", "dagster"]
            wait_for(lambda: subprocess.run(create, capture_output=True).returncode == 0)
            yield f"127.0.0.1:{port}"
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
