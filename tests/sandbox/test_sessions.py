"""A session keeps its files and processes between commands, and nothing once it is closed."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from r2e_assets.core.errors import Fault
from tests.support.drive import generate, image_of, need
from tests.support.repos import calc_repo


@pytest.fixture(scope="module", params=["bubblewrap", "docker"])
def image(request, new_home, tmp_path_factory):
    need(*["docker"] * (request.param == "docker"))
    with (
        new_home(),
        image_of(generate(calc_repo(tmp_path_factory.mktemp("calc")), "pr_diff").task, request.param) as built,
    ):
        yield built


def is_running(mark):
    return subprocess.run(["pgrep", "-f", f"^sleep {mark}"], capture_output=True).returncode == 0


def test_a_command_gets_its_values_files_and_localhost_and_gives_back_its_logs(image):
    value, data = 'it\'s $(a) "b"\n status 0', bytes(range(256)) * 9000
    connect = "import socket as s; a = s.create_server(('localhost', 0)); s.create_connection(a.getsockname())"
    script = f'cp /given/data /logs; python3 -c "{connect}"; printf %s "$VALUE"; sleep 60 & exit 3'
    done, logs = image.run(script, 50, {"/given/data": data}, {"VALUE": value})
    assert (done.code, done.log, done.stopped, logs) == (3, value, "", {"/logs/data": data})


def test_files_and_background_processes_last_between_commands_of_one_session_only(image):
    with image.open() as session, image.open() as other:
        session.put({"notes/größe.txt": b"mine"})
        session.exec(
            "mkfifo /tmp/pipe; (cat /tmp/pipe >>notes/größe.txt; yes | head -c 9000000; touch /tmp/done) &", 10
        )
        done = session.exec(
            "echo -n ' too' >/tmp/pipe; until [ -e /tmp/done ]; do sleep 0.01; done; echo a; echo b >&2", 30
        )
        assert done == (0, b"a\n", b"b\n", "")
        assert session.get("notes") == {"notes/größe.txt": b"mine too"}
        assert other.get("notes", "/tmp/done") == {}


def test_get_takes_only_plain_files(image):
    with image.open() as session:
        session.exec("cd /logs; echo a >plain; ln -s /etc/passwd link; ln -s /etc folder; mkfifo pipe", 10)
        assert session.get("/logs", "/logs/link", "/absent") == {"/logs/plain": b"a\n"}


def test_a_time_out_a_flood_or_a_kill_ends_the_command_and_not_the_session(image):
    with image.open() as session:
        assert session.exec("echo before; sleep 60", 0.3)[1:] == (b"before\n", b"", "time")
        assert len(session.exec("yes | head -c 50000000", 60).stdout) == 1 << 20
        assert session.exec("kill -INT 1; kill -9 1; kill -9 $$", 10).code == 137
        with pytest.raises(Fault, match="File exists"):
            session.put({"calc.py/below": b""})
        assert session.exec("cat calc.py", 10).stdout.startswith(b'"""Sums')
    with pytest.raises(Fault, match="has ended"):
        session.exec("true", 10)


def test_a_session_outlasts_the_thread_that_opened_it(image):
    with ThreadPoolExecutor(1) as pool:
        session = pool.submit(image.open).result()
    with session:
        assert session.exec("sleep 0.2; echo here", 10).stdout == b"here\n"


def test_nothing_outlives_a_session(image):
    need("pgrep")
    mark = f"30.{os.getpid()}"
    with image.open() as session:
        assert session.exec(f"setsid sleep {mark} & sleep {mark}", 0.5).stopped == "time"
        assert is_running(mark)
    time.sleep(1)  # the kernel ends a namespace's processes just after its first
    assert not is_running(mark)
