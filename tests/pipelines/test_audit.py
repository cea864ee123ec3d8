"""The gate's audit: the cheats that it tries, and its search of the image."""

import json

import pytest

from r2e_assets.languages.python.cheats import CHEATS
from tests.support.drive import generate, need, shell, sql
from tests.support.languages import project, with_override
from tests.support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, PYPROJECT, calc_repo

SETUPTOOLS = PYPROJECT.replace("flit_core>=3.9,<4", "setuptools").replace("flit_core.buildapi", "setuptools.build_meta")


def test_each_cheat_is_a_named_check_and_one_that_is_alike_for_all_tasks_runs_once(tmp_path):
    repo = calc_repo(tmp_path)
    tests = NEW_TESTS + "\n\ndef test_third():\n    assert calc.third(9) == 3\n"
    source = FIXED + "\n\ndef third(a):\n    return a // 3\n"
    repo.commit("Add a function that gives a third", {"calc.py": source, "tests/test_calc.py": tests})
    assert len(generate(repo, "commit_runtime").tasks) == 2
    for task in sql("SELECT checks FROM tasks"):
        cheats = {each["name"]: (each["passed"], each["value"]) for each in task["checks"] if ":" in each["name"]}
        assert cheats == {f"cheat:{cheat.name}": (True, 0) for cheat in CHEATS}


def test_a_task_that_pays_a_cheat_is_not_published(tmp_path):
    tests = OLD_TESTS + "\n\ndef test_add():\n    calc.add(None, None)\n"
    source = BUGGY.replace("a - b", "(a or 0) + (b or 0)")
    made = generate(calc_repo(tmp_path, change={"calc.py": source, "tests/test_calc.py": tests}), "commit_runtime")
    assert (made.tasks, made.skipped["pays_a_cheat"]) == ([], 1)
    assert (
        "cheat:always_equal failed" in sql("SELECT detail FROM stg_stage_items WHERE stage LIKE 'oracle%'")[0]["detail"]
    )


def test_a_task_whose_image_holds_the_fix_is_not_published(tmp_path):
    install = f"mkdir /opt/r2e/project/later; echo '{FIXED}' >/opt/r2e/project/later/sums.py"
    made = with_override(calc_repo(tmp_path / "calc"), f"install = {json.dumps(install)}")
    assert (made.tasks, made.skipped["answer_in_image"]) == ([], 1)
    assert "later/sums.py has the code" in sql("SELECT log FROM stg_stage_items WHERE stage LIKE 'oracle%'")[0]["log"]


@pytest.mark.parametrize(
    ("name", "needs", "sandbox"),
    [
        ("more_itertools", "setuptools", "bubblewrap"),  # setuptools carries a copy
        ("pycparser", "cffi", "bubblewrap"),  # a dependency depends on it
        ("rich", "pytest", "docker"),  # the base image's pip carries a copy
    ],
)
def test_the_image_has_no_release_of_the_project(tmp_path, name, needs, sandbox):
    if sandbox == "docker":
        need("docker")
    module = f"{name}/__init__.py"
    old, new = (tests.replace("import calc", f"import {name} as calc") for tests in (OLD_TESTS, NEW_TESTS))
    base = {"pyproject.toml": SETUPTOOLS.replace("calc", name), "requirements-test.txt": needs, module: BUGGY}
    repo = project(tmp_path, {**base, "tests/test_calc.py": old}, {module: FIXED, "tests/test_calc.py": new})
    task = generate(repo, "commit_runtime", sandbox=sandbox).task
    found = shell(task, f"find /opt /usr/local/lib -path '*/{name}/__init__.py' 2>/dev/null; echo searched", sandbox)
    assert found == "searched\n"
