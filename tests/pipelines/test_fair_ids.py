"""A graded id means the same for any correct fix, on any day and machine, and fails for its own reasons."""

import datetime
import os

from tests.support.drive import generate, sql, trial
from tests.support.languages import project
from tests.support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, PYPROJECT, calc_repo

EVERY_MODULE = """
import importlib, pkgutil, pytest

@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(calc.__path__)])
def test_imports(name):
    importlib.import_module("calc." + name)
"""
HERE_AND_NOW = """
import datetime, os, socket, pytest

@pytest.mark.parametrize("day", [str(datetime.date.today())])
def test_day(day):
    assert calc.add(len(day), 1) == 11

def test_year():
    assert calc.add(datetime.datetime.now().year, 1) == {next_year}

def test_processors():
    assert os.cpu_count() == {processors}
"""
SPOILS_THE_NEXT = """
opened = []

def test_first():
    opened.append(1)
    assert calc.add(2, 3) == 5
    opened.pop()

def test_second():
    assert not opened
"""


def graded(made):
    return [test.partition("::")[2] for test in made.config["fail_to_pass"] + made.config["pass_to_pass"]]


def test_a_case_for_a_module_that_only_the_gold_patch_has_is_not_graded(tmp_path):
    base = {"pyproject.toml": PYPROJECT, "calc/__init__.py": BUGGY, "calc/units.py": ""}
    change = {"calc/__init__.py": BUGGY + "from calc._sums import add\n", "calc/_sums.py": FIXED}
    repo = project(
        tmp_path,
        {**base, "tests/test_calc.py": OLD_TESTS + EVERY_MODULE},
        {**change, "tests/test_calc.py": NEW_TESTS + EVERY_MODULE},
    )
    made = generate(repo, "commit_runtime")
    assert graded(made) == ["test_add", "test_double", "test_imports[units]"]
    assert trial(made.task, repo.patch({"calc/__init__.py": FIXED})).reward == 1
    assert trial(made.task, repo.patch({"calc/_sums.py": "\n"})).reward == 0


def test_tests_that_depend_on_the_day_or_the_machine_are_not_graded(tmp_path):

    tests = HERE_AND_NOW.format(next_year=datetime.datetime.now(datetime.UTC).year + 1, processors=os.cpu_count())
    made = generate(calc_repo(tmp_path, change={"tests/test_calc.py": NEW_TESTS + tests}), "commit_runtime")
    assert graded(made) == ["test_add", "test_double"]
    left_out = sql("SELECT unstable_tests FROM tasks")[0]["unstable_tests"]
    assert {test.partition("::")[2].partition("[")[0] for test in left_out} == {
        "test_day",
        "test_year",
        "test_processors",
    }


def test_a_test_that_fails_only_because_another_did_is_not_fail_to_pass(tmp_path):
    made = generate(calc_repo(tmp_path, change={"tests/test_calc.py": OLD_TESTS + SPOILS_THE_NEXT}), "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_first"]
