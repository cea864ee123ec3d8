"""A file is source or test by what is done with it, whatever its path suggests."""

import pytest

from tests.support.drive import generate, sql, trial
from tests.support.languages import project
from tests.support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, PYPROJECT

READS_A_FIXTURE = """
from pathlib import Path

def test_sums():
    for line in Path(calc.__file__).with_name("fixtures").joinpath("sums.txt").read_text().splitlines():
        a, b, total = map(int, line.split())
        assert calc.add(a, b) == total
"""


def test_a_new_file_that_only_the_tests_read_is_hidden_with_them(tmp_path):
    base = {"pyproject.toml": PYPROJECT, "calc/__init__.py": BUGGY, "tests/test_calc.py": OLD_TESTS}
    fixture = "calc/fixtures/sums.txt"
    change = {"calc/__init__.py": FIXED, fixture: "2 3 5\n", "tests/test_calc.py": OLD_TESTS + READS_A_FIXTURE}
    repo = project(tmp_path, base, change)
    task = generate(repo, "commit_runtime").task
    assert trial(task, repo.patch({"calc/__init__.py": FIXED})).reward == 1
    assert trial(task, repo.patch({fixture: ""})).reward == 0


def test_data_that_the_source_reads_is_the_agents_to_write(tmp_path):
    source = BUGGY.replace("a - b", "a + b * int(open(__file__.replace('__init__.py', 'sign.txt')).read())")
    base = {"pyproject.toml": PYPROJECT, "calc/__init__.py": source, "calc/sign.txt": "-1\n"}
    repo = project(
        tmp_path, {**base, "tests/test_calc.py": OLD_TESTS}, {"calc/sign.txt": "1\n", "tests/test_calc.py": NEW_TESTS}
    )
    assert trial(generate(repo, "commit_runtime").task, repo.patch({"calc/sign.txt": "+1"})).reward == 1


@pytest.mark.parametrize(
    ("path", "is_imported"),
    [("calc/test/client.py", False), ("calc/test.py", False), ("calc/tests.py", True)],
)
def test_shipped_code_with_a_name_like_a_tests_is_source(tmp_path, path, is_imported):
    module = path.removesuffix(".py").replace("/", ".")
    old, new = (tests.replace("import calc", f"import {module} as calc") for tests in (OLD_TESTS, NEW_TESTS))
    init = '"""Sums."""\n' + f"import {module}\n" * is_imported
    base = {"pyproject.toml": PYPROJECT, "calc/__init__.py": init, path: BUGGY, "tests/test_calc.py": old}
    if path.count("/") > 1:
        base["calc/test/__init__.py"] = ""
    repo = project(tmp_path, base, {"calc/__init__.py": init + "VERSION = 2\n", path: FIXED, "tests/test_calc.py": new})
    made = generate(repo, "commit_runtime")
    assert list(made.config["hidden"]) == ["tests/test_calc.py"]
    assert trial(made.task, repo.patch({path: BUGGY.replace("a - b", "b + a")})).reward == 1
    assert sql("SELECT reward FROM trials WHERE agent = 'nop'") == [{"reward": 0}]
