"""The regression guard: which tests it takes, and what it does to a fix that breaks one."""

import pytest

from r2e_assets.tasks.read import Task
from tests.support.drive import generate, sql, trial
from tests.support.repos import BUGGY, FIXED, calc_repo

HALF = "\n\ndef half(a):\n    return a / 2\n"
HALF_TEST = "import calc\n\n\ndef test_half():\n    assert calc.half(4) == 2\n"
SLOW_TEST = "import time\n\n\ndef test_slow():\n    time.sleep(30)\n"


def with_half(path, more=None, change=None):
    base = {"calc.py": BUGGY + HALF, "tests/test_other.py": HALF_TEST, **(more or {})}
    return calc_repo(path, base, change or {"calc.py": FIXED + HALF})


@pytest.mark.parametrize(("options", "reward"), [({}, 0.5), ({"p2p": "full"}, 0.5), ({"p2p": "touched"}, 1)])
def test_a_fix_that_deletes_what_an_untouched_file_tests_loses_reward(tmp_path, options, reward):
    repo = with_half(tmp_path)
    assert trial(generate(repo, "commit_runtime", options).task, repo.patch({"calc.py": FIXED})).reward == reward


def test_a_slow_suite_gives_the_tests_that_run_the_changed_file_and_is_mapped_once(tmp_path):
    repo = with_half(tmp_path, {"tests/test_other.py": HALF_TEST + SLOW_TEST})
    more = "import calc\n\n\ndef test_third():\n    assert calc.third(9) == 3\n"
    source = FIXED + HALF + "\n\ndef third(a):\n    return a / 3\n"
    repo.commit("Add a function that gives a third", {"calc.py": source, "tests/test_third.py": more})
    made = generate(repo, "commit_runtime", {"p2p_budget_sec": 3}, jobs=1)
    guards = [Task.read(task).test_config.pass_to_pass for task in made.tasks]
    assert len(made.tasks) == 2
    assert all("tests/test_other.py::test_half" in each for each in guards)
    assert not any("tests/test_other.py::test_slow" in each for each in guards)
    mapped = sql("FROM test_outcomes WHERE phase = 'coverage' AND test = 'tests/test_other.py::test_half'")
    assert len(mapped) == 1


@pytest.mark.parametrize("p2p", ["covering", "full"])
def test_a_gold_patch_that_breaks_a_test_which_it_keeps_gives_no_task(tmp_path, p2p):
    made = generate(with_half(tmp_path, change={"calc.py": FIXED}), "commit_runtime", {"p2p": p2p})
    assert not made.tasks
    assert sql("SELECT detail FROM stg_stage_items WHERE reason = 'gold_breaks_tests'") == [
        {"detail": "tests/test_other.py::test_half"}
    ]


def test_a_gold_patch_may_remove_a_function_with_its_test(tmp_path):
    made = generate(with_half(tmp_path, change={"calc.py": FIXED, "tests/test_other.py": None}), "commit_runtime")
    assert made.config["pass_to_pass"] == ["tests/test_calc.py::test_double"]
