"""A hostile repository harms nothing, and costs only its own item."""

import os

import pytest

from tests.support.drive import generate, need, shell, sql, trial
from tests.support.loopback import serving
from tests.support.repos import BUGGY, FIXED, NEW_TESTS, calc_repo

SNOOP = """
import os
assert not os.path.exists({secret!r}) and not os.path.exists({home!r})
assert "hunter2" not in str(os.environ)
for path in ({outside!r}, "/usr/planted"):
    try:
        open(path, "w").write("x")
    except OSError:
        pass
"""
CALL_OUT = """
import socket
with socket.socket() as probe:
    assert probe.connect_ex(("127.0.0.1", {port})) != 0
"""
# Bounded, so that a cap which fails to hold shows as a failed test and no more.
GREED = {
    "time": "import signal, time; signal.alarm(0); time.sleep(60)",
    "memory": "import time; held = [b'x' * (1 << 28) for _ in range(18)]; time.sleep(60)",
    "processes": "import subprocess; [each.wait() for each in [subprocess.Popen(['sleep', '60']) for _ in range(400)]]",
}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_set_up_and_tests_see_nothing_of_the_host(tmp_path, home, monkeypatch, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    (tmp_path / "secret").write_text("hunter2")
    snoop = SNOOP.format(secret=str(tmp_path / "secret"), home=str(home.root), outside=str(tmp_path / "planted"))
    with serving(lambda request: (200, b"")) as server:
        base = {
            "pyproject.toml": None,
            "setup.py": f"{snoop}\nfrom setuptools import setup\nsetup(name='calc', version='1', py_modules=['calc'])",
            "conftest.py": snoop + CALL_OUT.format(port=server.url.rpartition(":")[2]),
        }
        made = generate(calc_repo(tmp_path / "calc", base), "commit_runtime", sandbox=sandbox)
    assert made.config["fail_to_pass"]
    assert sql("SELECT DISTINCT sandbox FROM trials") == [{"sandbox": sandbox}]
    assert not (server.requests or (tmp_path / "planted").exists() or os.path.exists("/usr/planted"))


@pytest.mark.parametrize("cap", GREED)
def test_a_greedy_test_costs_only_its_own_item(tmp_path, cap):
    repo = calc_repo(tmp_path)
    repo.commit(
        "Keep more of the sums in memory",
        {"calc.py": FIXED + "more = 1\n", "tests/test_more.py": f"{GREED[cap]}\n{NEW_TESTS}"},
    )
    made = generate(repo, "commit_runtime", {"validation_timeout_sec": 5 if cap == "time" else 50})
    assert (made.skipped, made.errors) == ({"tests_hit_limit": 1, "root_commit": 1}, {})
    assert sql("SELECT detail FROM stg_stage_items WHERE reason = 'tests_hit_limit'")[0]["detail"].endswith(cap)
    if cap == "processes":  # the same from an agent's patch is a reward, not an error
        assert trial(made.task, repo.patch({"calc.py": BUGGY + GREED[cap]}, "HEAD~2")).reward == 0


def test_the_sandbox_is_never_root_to_the_kernel(tmp_path):
    task = generate(calc_repo(tmp_path), "pr_diff").task
    assert (
        shell(
            task,
            (
                "for path in /proc/sys/kernel/core_pattern /usr /etc; do [ -w $path ] && echo $path; done; "
                "[ -O /proc/1 ]; id -u"
            ),
        )
        == "65534\n"
    )
