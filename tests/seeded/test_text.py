"""The edits that seed a bug and hide a test, as properties of text."""

import ast
import random
import re
from pathlib import Path

import pytest

from r2e_assets.core.records import spliced
from r2e_assets.evidence.seeded.hiding import can_be_cut, cuts_of_tests, undoing
from r2e_assets.languages.python.test_syntax import SYNTAX
from r2e_assets.sources.operator_bugs import bugs_in
from r2e_assets.sources.routines import routines_in
from tests.support.shop import TESTS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("seed", range(30))
def test_hidden_tests_leave_no_gap_and_come_back_byte_for_byte(seed):
    rng = random.Random(seed)
    own = rng.choice(sorted((ROOT / "tests").glob("*/test_*.py"))).read_text()
    newline = rng.choice(["\n", "\r\n"])
    text = rng.choice([own, TESTS]).replace("\n", newline).encode()
    tests = [test for test in SYNTAX.tests_in(text) if can_be_cut(text, test)]
    hidden = rng.sample(tests, rng.randint(1, len(tests)))
    cuts = cuts_of_tests(text, hidden)
    left = spliced(text, cuts)
    ast.parse(left)
    assert spliced(left, undoing(text, cuts)) == text
    assert [test.name for test in SYNTAX.tests_in(left)] == [test.name for test in tests if test not in hidden]
    assert not re.search(rb"(\r?\n){4}|\n\r?\n\Z", left)


def test_a_test_takes_its_comment_its_class_and_its_imports_with_it():
    hidden = [test for test in SYNTAX.tests_in(TESTS.encode()) if test.name in ("test_tax", "test_shipping")]
    left = spliced(TESTS.encode(), cuts_of_tests(TESTS.encode(), hidden)).decode()
    assert left.startswith("from shop import prices\n\n\ndef test_discount")
    assert "== 100\n\n\ndef test_label" in left


def test_an_import_stays_that_a_visible_test_uses_after_a_floor_division():
    text = b"import math\n\n\ndef test_a():\n    assert math.pi\n\n\ndef test_b():\n    assert 7 // math.pi\n"
    assert spliced(text, cuts_of_tests(text, SYNTAX.tests_in(text)[:1])).startswith(b"import math\n")


def test_the_inside_of_a_long_string_and_comments_do_not_count_for_a_function_s_turns():
    text = b"package a\n\nfunc F() string {\n\t// The script.\n\ts := `\none\ntwo\n`\n\n\treturn s\n}\n"
    (routine,) = routines_in({"a.go": text})
    assert routine.rows_of_code == {4, 9}


def test_no_statement_is_dropped_that_go_needs_to_build():
    body = ["once := 1", "twice := 2", "log(once)", "log(twice)", "if twice > 1 {", "return 1", "}", "return 0"]
    text = "\n".join(["package a", "func F() int {", *body, "}", ""]).encode()
    (routine,) = routines_in({"a.go": text})
    drops = [bug.edits["a.go"][0] for bug in bugs_in(routine, routine.own_rows, 0)]
    gone = {text[each.start : each.end] for each in drops if not each.text}
    assert gone == {b"log(twice)\n", b"if twice > 1 {\nreturn 1\n}\n"}


@pytest.mark.parametrize("path", ["verifier/watch.py", "verifier/patch.py", "r2e_assets/core/files.py"])
def test_a_bug_compiles_keeps_the_comments_and_leaves_no_mark(path):
    text, marks = (ROOT / path).read_bytes(), rb"#.*|\bpass\b|if (?:True|False)\b|\n\n\n\n|[ \t]\n"
    bugs = [bug for routine in routines_in({path: text}) for bug in bugs_in(routine, routine.own_rows, 0)]
    assert len({bug.key for bug in bugs}) == len(bugs) > 50
    for bug in random.Random(0).sample(bugs, 50):
        broken = spliced(text, bug.edits[path])
        assert ast.dump(ast.parse(broken)) != ast.dump(ast.parse(text))
        assert re.findall(marks, broken) == re.findall(marks, text)
