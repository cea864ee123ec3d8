"""What an agent's command or patch uses is capped, and the cap ends only that. Each flood here is bounded."""

import os
import shutil
import time

import pytest

from r2e_assets.rollouts import Rollout
from r2e_assets.sandbox import caps
from tests.support.agents import FIX
from tests.support.drive import refusal
from tests.support.loopback import serving

pytestmark = pytest.mark.xdist_group("memory")  # several gigabytes each, so one at a time

FILL = "for n in $(seq 70); do head -c 100M /dev/zero >{folder}/fill$n; done"
FLOODS = {
    "time": "sleep 600",
    "processes": "for n in $(seq 3000); do sleep 600 & done; wait",
    "memory": "for n in 1 2; do python -c 'import time; held = b\"x\" * (7 << 29); time.sleep(60)' & done; wait",
}


@pytest.mark.parametrize("cap", FLOODS)
def test_a_flood_ends_its_command_and_spares_the_agent_s_other_processes(task, cap):
    with Rollout(task) as rollout:
        rollout.exec(f"{FIX}; sleep 600 & echo $! >/tmp/server")
        done = rollout.exec(FLOODS[cap], timeout=1 if cap == "time" else 100)
        assert (done.code, done.stopped) == (137, cap) and cap in done.stderr
        assert rollout.exec("kill -0 $(cat /tmp/server)").code == 0
        assert rollout.grade().reward == 1


def test_detached_processes_count_too(task, sandbox):
    with Rollout(task, sandbox) as rollout:
        assert rollout.exec("for n in $(seq 3000); do setsid sleep 600 & done; wait", 100).stopped == "processes"
        assert int(rollout.exec("sleep 1; ls -d /proc/[0-9]* | wc -l").stdout) < 10


def test_no_process_of_a_flood_that_doubles_gets_away(task):
    """One that did would go on to its leaves, which sleep."""
    grow = "grow() { if (($1)); then grow $(($1 - 1)) | grow $(($1 - 1)) & else sleep 600; fi; }"
    with Rollout(task) as rollout:
        assert rollout.exec(f"{grow}; grow 14; sleep 100", timeout=100).stopped == "processes"
        until_alone = "until set -- /proc/[0-9]*; (($# == 2)); do sleep 0.2; done"
        assert rollout.exec(until_alone, timeout=60).code == 0


def test_a_flood_from_an_earlier_command_s_process_is_ended_too(task):
    with Rollout(task) as rollout:
        rollout.exec("(sleep 1; for n in $(seq 9000); do sleep 600 & done; touch /tmp/finished) & echo $! >/tmp/pid")
        rollout.exec("true")
        while rollout.exec("kill -0 $(cat /tmp/pid)").code != 1:
            time.sleep(2)
        assert rollout.exec("test -e /tmp/finished").code == 1


def test_the_files_of_every_folder_count_toward_one_cap(task):
    folders = ("/tmp", "/workspace", "/dev/shm", "/opt/env", "/logs")
    with Rollout(task) as rollout:
        writes = "; ".join(f"head -c 100M /dev/zero >{folder}/fill$n" for folder in folders)
        assert rollout.exec(f"for n in $(seq 11); do {writes}; done", timeout=100).stopped == "disk"
        assert rollout.exec(f"rm {' '.join(f'{folder}/fill*' for folder in folders)} && {FIX}").code == 0
        assert rollout.grade().reward == 1


def test_a_patch_that_fills_the_disk_or_floods_the_log_gets_a_reward(task):
    flood = f"import os\nos.system('yes | head -c 1G >/dev/stderr; {FILL.format(folder='/dev/shm')}')\n"
    with Rollout(task) as rollout:
        rollout.exec(FIX)
        rollout.write("calc.py", rollout.read("calc.py") + flood)
        assert rollout.grade().reward == 0


def test_what_is_written_to_a_shared_disk_is_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(caps, "DISK_MB", 8)
    (tmp_path / "of-the-image").write_bytes(os.urandom(12 << 20))
    (tmp_path / "ours").mkdir()
    disk = caps.Caps([], [os.fsencode(tmp_path / "ours")]).disk
    (tmp_path / "of-a-neighbour").write_bytes(os.urandom(12 << 20))
    assert not disk.is_overfilled()
    (tmp_path / "ours/fill").write_bytes(os.urandom(64 << 20))
    disk.free += 1 << 30  # whatever else frees space on this machine meanwhile
    assert disk.is_overfilled()
    assert not disk.is_overfilled()


def test_an_agent_reaches_neither_the_host_nor_its_loopback(task, sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    with serving(lambda request: (200, b"")) as server, Rollout(task, sandbox) as rollout:
        port = server.url.rpartition(":")[2]
        assert rollout.exec(f"echo 'GET /' >/dev/tcp/127.0.0.1/{port}").code == 1
        assert rollout.exec(f"ls -d {task} {tmp_path}; env | grep hunter2").stdout == ""
    assert not server.requests


def test_an_old_bubblewrap_works(task, tmp_path, monkeypatch):
    """The release in Ubuntu 22.04 has neither of these options."""
    wrapper = tmp_path / "bin/bwrap"
    wrapper.parent.mkdir()
    real = shutil.which("bwrap")
    wrapper.write_text(
        f"""#!/bin/bash
[[ $1 == --help ]] && {{ {real} --help | grep -v -e overlay -e --size; exit; }}
for word; do
    [[ $word == --size || $word == --*overlay* ]] && {{ echo "bwrap: Unknown option $word" >&2; exit 1; }}
done
exec {real} "${{@/#$0/{real}}}"
"""
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    with Rollout(task) as rollout, Rollout(task) as other:
        assert rollout.exec(f"{FIX}; echo more >>one.txt; git diff --name-only").stdout == "calc.py\none.txt\n"
        assert (rollout.grade().reward, other.grade().reward) == (1, 0)


def test_a_bubblewrap_that_is_too_old_is_named(task, tmp_path):
    wrapper = tmp_path / "bwrap"
    wrapper.write_text('#!/bin/sh\necho "bwrap: Unknown option --perms" >&2; exit 1\n')
    wrapper.chmod(0o755)
    line = refusal("trial", task, "--sandbox", "bubblewrap", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "0.5 or newer" in line and "namespaces" not in line
