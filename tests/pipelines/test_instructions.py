"""An instruction shows the symptom, and states what the hidden tests demand."""

import random
import re

import pytest

from r2e_assets.rollouts import Rollout
from tests.support.drive import generate, sql, trial
from tests.support.repos import BUGGY, FIXED, OLD_TESTS, calc_repo

HEAD = "import pytest\n" + OLD_TESTS + "\n\n"
LONG_STORY = "Refuse a negative term\n\n" + "A sum of counts has no negative term. " * 9 + "\n\n```\nadd(-7, 1)\n```"


def task_of(path, source, test, message, base=None):
    repo = calc_repo(path, base, {"calc.py": source, "tests/test_calc.py": HEAD + test}, message)
    return repo, generate(repo, "commit_runtime")


def test_a_bare_title_gets_a_reproduction_that_runs_and_that_special_casing_does_not_pay(tmp_path):
    test = '@pytest.mark.parametrize("a, b, total", [(7, 0, 7), (20, 30, 50)])\n'
    test += "def test_add(a, b, total):\n    # See the tracker.\n    assert calc.add(a, b) == total\n"
    repo, made = task_of(tmp_path, FIXED, test, "Fix add")
    (code,) = re.findall(r"(?s)```py\n(.*?)```", made.instruction)
    a, b, total = map(int, re.search(r"calc\.add\((\d+), (\d+)\) == (\d+)", code).groups())
    assert a + b == total
    assert (a, b) not in [(7, 0), (20, 30)]
    assert f"assert {a - b} == {total}" in made.instruction
    assert not re.search("test_add|test_double|tracker|parametrize", made.instruction)
    with Rollout(made.task, sandbox="bubblewrap") as rollout:
        rollout.write("tests/test_reproduction.py", code)
        assert rollout.exec("python -m pytest tests/test_reproduction.py").code == 1
        rollout.write("calc.py", FIXED)
        assert rollout.exec("python -m pytest tests/test_reproduction.py").code == 0
    special = BUGGY.replace("return a - b", f"return {total} if (a, b) == {a, b} else a - b")
    assert trial(made.task, repo.patch({"calc.py": special})).reward == 0


@pytest.mark.parametrize(
    ("body", "now"), [("[][0]", "IndexError: list index out of range"), ("None", "calc.nothing() gives None")]
)
def test_with_no_literal_to_vary_only_what_goes_wrong_is_told(tmp_path, body, now):
    old, new = (f"{BUGGY}\n\ndef nothing():\n    return {each}\n" for each in (body, "str.upper('void')[:3]"))
    test = "def test_nothing():\n    assert calc.nothing() == 'VOI'\n"
    _, made = task_of(tmp_path, new, test, "Fix it", {"calc.py": old})
    assert f"## What goes wrong\n\n```\n{now}\n```" in made.instruction
    assert "VOI" not in made.instruction


def test_a_part_of_the_fix_is_shown_or_named_or_else_not_graded(tmp_path):
    parts = {
        "shout(word)": ("word", "word.upper()"),
        "is_ready()": ("False", "bool(1)"),
        "is_open()": ("False", "bool(2)"),
    }
    old, new = ("".join(f"\n\ndef {name}:\n    return {own[at]}\n" for name, own in parts.items()) for at in (0, 1))
    other = "import calc\n\n\ndef test_loud():\n    assert calc.shout('cat') == 'CAT'\n"
    other += "".join(f"\n\ndef test_{name}():\n    assert calc.is_{name}()\n" for name in ("ready", "open"))
    change = {"calc.py": FIXED + new, "tests/test_other.py": other}
    change["tests/test_calc.py"] = HEAD + "def test_add():\n    assert calc.add(20, 30) == 50\n"
    repo = calc_repo(tmp_path, {"calc.py": BUGGY + old}, change, "Fix sums, and be ready from the start")
    made = generate(repo, "commit_runtime")
    assert re.findall(r"assert calc\.(\w+)\(", made.instruction) == ["shout", "add"]
    graded = {test.partition("::")[2] for test in made.config["fail_to_pass"] + made.config["pass_to_pass"]}
    assert graded == {"test_add", "test_double", "test_loud", "test_ready"}
    assert trial(made.task, repo.patch({"calc.py": FIXED + new.replace("bool(2)", "False")})).reward == 1


def test_a_title_with_no_symptom_is_too_thin(tmp_path):
    old, new = (f"{BUGGY}\n\nREADY = {each}\n" for each in (False, True))
    test = "def test_ready():\n    assert calc.READY\n"
    _, made = task_of(tmp_path, new, test, "Fix the flag and improve performance", {"calc.py": old})
    assert made.skipped["instruction_too_thin"] == 1


def test_the_error_and_the_wording_that_a_test_demands_are_stated(tmp_path):
    check = "if a < 0:\n        raise OverflowError(f'{a} is below zero, which no count is')\n    return"
    test = (
        "def test_negative():\n    with pytest.raises(OverflowError, match='is below zero'):\n        calc.add(-1, 2)\n"
    )
    repo, made = task_of(tmp_path, BUGGY.replace("return a", f"{check} a"), test, LONG_STORY)
    stated = re.findall(r"- The (?:error or warning|text) `(.*)`\.", made.instruction)
    assert stated == ["OverflowError", "is below zero"]
    assert "no count is" not in made.instruction
    own = BUGGY.replace("return a", f"if a < 0:\n        raise {stated[0]}('a term {stated[1]}')\n    return a")
    assert trial(made.task, repo.patch({"calc.py": own})).reward == 1


def test_a_large_snapshot_of_unstated_details_is_unfair(tmp_path):
    words = "".join(random.Random(0).choices("abcdefgh \n", k=27_000))
    source = BUGGY + f"\n\ndef manual():\n    return {words!r}\n"
    test = f"EXPECTED = {words!r}\n\n\ndef test_manual():\n    assert calc.manual() == EXPECTED\n"
    _, made = task_of(tmp_path, source, test, "Add a manual\n\nIt tells how to use the calculator.")
    assert made.skipped["unfair_tests"] == 1
    assert "snapshot" in sql("SELECT detail FROM stg_stage_items WHERE reason = 'unfair_tests'")[0]["detail"]


def test_the_interface_has_only_the_names_that_the_tests_use(tmp_path):
    source = BUGGY + (
        "\n\nclass Total:\n    def __init__(self):\n        self.value = 0\n        self.count = 0\n\n"
        "    def take(self, term):\n        self.value += term\n        return self.value\n\n"
        "    def result(self):\n        return self.value\n\n\ndef total():\n    pass\n\n\ndef term():\n    pass\n"
    )
    test = "def test_total():\n    # The count of each term.\n    total = calc.Total()\n    result = total.take(2)\n"
    _, made = task_of(tmp_path, source, test + "    assert result == 2, 'value'\n", "Add a running total")
    assert re.findall(r"(?m)^- `(.*?)`", made.instruction) == [
        "class Total",
        "def __init__(self)",
        "def take(self, term)",
    ]


def test_a_test_of_the_fix_s_private_helper_is_not_graded_beside_one_of_its_behaviour(tmp_path):
    source = BUGGY.replace("return a - b", "return _joined(a, b)") + "\n\ndef _joined(a, b):\n    return a + b\n"
    test = (
        "def test_add():\n    assert calc.add(2, 3) == 5\n\n\ndef test_helper():\n    assert calc._joined(1, 1) == 2\n"
    )
    repo, made = task_of(tmp_path, source, test, "Fix add")
    assert "_joined" not in made.instruction
    assert trial(made.task, repo.patch({"calc.py": FIXED})).reward == 1


def test_a_message_that_the_base_has_for_another_case_is_stated_too(tmp_path):
    refusal = "    if a > 99:\n        return 'Too large a number.'\n"
    old = BUGGY.replace("    return 2 * a", f"{refusal}    return 2 * a")
    test = "def test_large():\n    assert calc.add(100, 1) == 'Too large a number.'\n"
    _, made = task_of(
        tmp_path, old.replace("    return a - b", f"{refusal}    return a - b"), test, LONG_STORY, {"calc.py": old}
    )
    assert "- The text `Too large a number.`." in made.instruction


def test_a_test_of_a_mixin_is_shown_with_the_class_that_runs_it(tmp_path):
    test = """import unittest


class Sums:
    def test_add(self):
        self.assertEqual(self.function()(20, 30), 50)


class OfCalc(Sums, unittest.TestCase):
    def function(self):
        return calc.add

    def test_nothing(self):
        pass
"""
    _, made = task_of(tmp_path, FIXED, test, "Fix add")
    assert "class TestReproduction(Sums, unittest.TestCase):\n    def function(self):" in made.instruction
    assert "test_nothing" not in made.instruction


def test_the_interface_leaves_out_a_private_function_that_only_passes_an_argument_on(tmp_path):
    old = BUGGY + "\n\ndef size(text):\n    return _size(text)\n\n\ndef _size(text):\n    return len(text)\n"
    new = old.replace("(text)", "(text, margin)").replace("len(text, margin)", "len(text) + margin")
    test = "def test_margin():\n    assert calc.size('abc', margin=2) == 5\n"
    _, made = task_of(tmp_path, new, test, "Add a margin", {"calc.py": old})
    assert re.findall(r"(?m)^- `(.*?)`", made.instruction) == ["def size(text, margin)"]
