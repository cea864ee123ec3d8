"""A patch that changes no code earns nothing for being in the right place."""

import random

import pytest

from r2e_assets import rewards
from tests.verifier.test_diff_reward import FIX, hunk, reward
from verifier.code_change import changes_code
from verifier.diff_reward import score
from verifier.patch import Patch

INERT = {
    "a comment": ("a.py", " a", "+# here", " b = 1"),
    "a comment after code": ("a.py", "-b = 1", "+b = 1  # it's here"),
    "blank lines": ("a.py", " a", "+", "+   ", " b = 1"),
    "spaces": ("a.py", "-b = f(1, 2)", "+b=f(", "+    1,", "+    2)"),
    "a docstring": ("a.py", " def f():", '+    """Here."""', "     return 1"),
    "the end of a docstring": ("a.py", "     Old.", "+    New.", '     """', "     return 1"),
    "a block comment": ("a.go", "+/* one", "+   two */", " b := 1"),
    "the middle of a block comment": ("A.java", "  * Old.", "+ * New.", "  */", " int b;"),
    "an indent where none counts": ("a.rs", "-let b = 1;", "+    let b = 1; // here"),
    "SQL": ("a.sql", "+-- here", " SELECT 1;"),
    "markup": ("a.html", "+<!-- here -->", " <p>"),
    "an unknown kind": ("a.conf", "+# here", " b 1"),
    "docs": ("README.md", "+Fixed."),
}
CODE = {
    "an indent in Python": ("a.py", " if a:", "     b()", "-c()", "+    c()"),
    "a hash inside a string": ("a.py", '-b = "# one"', '+b = "# two"'),
    "spaces inside a string": ("a.js", "-b = 'a b'", "+b = 'a  b'"),
    "slashes inside a string": ("a.go", '-b := "//one"', '+b := "//two"'),
    "code made a comment": ("a.py", "-b = 1", "+# b = 1"),
    "a line above a docstring": ("a.py", "-def f(a):", "+def f(a, b):", '     """', "     Text."),
    "a long string that is used": ("a.py", ' b = """', "+more", ' """'),
    "an include": ("a.c", "+#include <b.h>"),
    "a build tag": ("a.go", "+//go:build linux", " package a"),
    "floor division": ("a.py", "-b = a // 2", "+b = a // 3"),
}


@pytest.mark.parametrize("name", INERT)
def test_a_patch_that_changes_no_code_scores_as_an_empty_one(name):
    path, *lines = INERT[name]
    oracle = hunk("-x = 1", "+x = 2", path="a.py" if name == "docs" else path)
    assert score(oracle, hunk(*lines, path=path)) == score(oracle, b"")


@pytest.mark.parametrize("name", CODE)
def test_a_change_to_code_is_scored(name):
    path, *lines = CODE[name]
    assert reward(hunk("-x = 1", "+x = 2", path=path), hunk(*lines, path=path)) > 0.5


def test_a_comment_is_scored_where_the_oracle_too_changes_only_comments():
    assert reward(hunk(" a", "+# one"), hunk(" a", "+# two")) == pytest.approx(0.8)


def test_a_comment_earns_nothing_beside_a_change_to_another_file():
    other = hunk("+x = 1", path="other.py")
    assert reward(FIX, hunk(" a", "+# here", " b = 1") + other) == reward(FIX, other)


def test_the_base_shows_that_a_hunk_is_inside_a_docstring():
    base = b'def f():\n    """One.\n\n    Two.\n    Three.\n    Four.\n    """\n'
    (file,) = Patch(hunk("     Two.", "+    More.", "     Three.", start=4)).files
    assert (changes_code(file), changes_code(file, lambda path: base)) == (True, False)


def test_the_trainers_api_does_not_call_comments_malformed():
    assert rewards.score(FIX, hunk(" a", "+# here"))["patch_status"] == "ok"


def test_comments_anywhere_in_any_code_change_nothing():
    rng = random.Random(3)
    code = ["x = f('#', \"it's\")", "if x:", "    y = [1,", "         2]", "z = {'a': (1 // 2)}"]
    for _ in range(300):
        lines = []
        for line in code[rng.randrange(3) : rng.randint(3, 5)]:
            remark = "# " + "".join(rng.choices("\"'([# a\\", k=5))
            lines += rng.choice([[f" {line}"], [f"+{remark}", f" {line}"], [f"-{line}", f"+{line} {remark}"]])
        assert reward(FIX, hunk(*lines)) == 0
