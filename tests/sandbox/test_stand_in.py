"""Bubblewrap shows only what the task's image has, so a task that passes there passes in the image."""

import pytest

from tests.support.drive import generate, need, shell, trial
from tests.support.repos import FIXED, NEW_TESTS, calc_repo

OPTIONAL = """
import ctypes, shutil, pytest

@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_with_a_program():
    pass

def test_with_a_library():
    ctypes.CDLL("libpq.so.5")
"""


@pytest.fixture
def repo(tmp_path):
    need("make", "psql")
    made = calc_repo(tmp_path / "calc")
    test = "def test_more():\n    from calc import more\n    assert more == 1\n"
    tests = {"tests/test_more.py": f"{OPTIONAL}\n{test}{NEW_TESTS}"}
    made.commit("Offer a value named more to callers", {"calc.py": FIXED + "more = 1\n", **tests})
    return made


def guards(made):
    return {test.partition("::")[2] for test in made.config["pass_to_pass"] if "test_with" in test}


def test_a_test_that_needs_more_than_the_image_is_not_graded(repo):
    need("docker")
    made = generate(repo, "commit_runtime", {"limit": 1})
    assert not guards(made)
    assert trial(made.task, agent="oracle", sandbox="docker").reward == 1


def test_an_override_s_packages_are_shown(repo, tmp_path):
    override = tmp_path / "override.toml"
    override.write_text('system_packages = ["make", "libpq5"]')
    made = generate(repo, "commit_runtime", {"limit": 1}, override=str(override))
    assert guards(made) == {"test_with_a_program", "test_with_a_library"}


def test_a_package_that_the_machine_lacks_is_named(repo, tmp_path):
    override = tmp_path / "override.toml"
    override.write_text('system_packages = ["no-such-package"]')
    (error,) = generate(repo, "commit_runtime", {"limit": 1}, override=str(override)).errors
    assert "install no-such-package" in error


def test_every_program_that_is_shown_is_in_the_image(tmp_path):
    need("docker")
    task, script = generate(calc_repo(tmp_path), "pr_diff").task, "ls /usr/bin /usr/sbin"
    shown = set(shell(task, script).split())
    assert {"git", "awk", "["} <= shown
    assert {name for name in shown - set(shell(task, script, "docker").split()) if "python" not in name} == {"bwrap"}
