"""Twins: what they may change in a test, and that the real one cannot be told among them."""

import ast
import random
import unittest
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest

from r2e_assets.evidence.twins import TestFile, Writer
from r2e_assets.evidence.wrong_values import WrongValues
from r2e_assets.languages import language_of_file
from r2e_assets.languages.pins import pins_of
from r2e_assets.languages.syntax import text_of
from verifier.test_reward import passing_decoys, without_twins

FRAMES = {
    "py": "def test_a():\n    {}\n",
    "go": "package a\nfunc TestA(t *testing.T) {{\n{}\n}}\n",
    "rs": "#[test]\nfn a() {{\n{}\n}}\n",
    "js": "test('a', (t) => {{\n{}\n}});\n",
}
PINNED = [
    ("py", "assert f(1) == 2", ["2"]),
    ("py", "assert f(1) == [2, {'a': 'b'}]", ["2", "'b'"]),
    ("py", "want = 'x'; self.assertEqual(f(1), want)", ["'x'"]),
    ("py", "for a in [1, 2]: assert f(a) == 3", ["3"]),
    ("py", "want = 2; assert f(1) == want; g(want)", ["2"]),
    ("py", "want = 2; assert f(1) == repr(want)", ["2"]),
    ("py", "with pytest.warns(UserWarning, match='old'): f(1)", ["'old'"]),
    ("py", "assert f(1) is None", ["None"]),
    ("py", "assert 'part' in f(1)", ["'part'"]),
    # Under another correct fix, each of these could hold with another value too.
    ("py", "assert f(1) != 2", []),
    ("py", "assert f(1) < 2", []),
    ("py", "assert f(1) in (2, 3)", []),
    ("py", "assert f(1) == 2 or f(1) == 3", []),
    ("py", "assert f(1) == pytest.approx(2)", []),
    ("py", "assert 'part' not in f(1)", []),
    ("py", "a = 2; assert f(a) == a", []),
    ("py", "if g(): assert f(1) == 2", []),
    ("py", "for a in g(): assert a == 2", []),
    ("py", "if g(): return\n    assert f(1) == 2", []),
    ("py", "with suppress(AssertionError): assert f(1) == 2", []),
    ("py", "def later(): assert f(1) == 2", []),
    ("go", "if got := F(1); got != 2 { t.Fatal(got) }", ["2"]),
    ("go", 'require.Equal(t, "x", F(1), "a message")', ['"x"']),
    ("go", "if F(1) == 2 { t.Fail() }", []),
    ("go", "if F(1) != 2 && F(1) != 3 { t.Fail() }", []),
    ("go", 'if F(1) != 2 { t.Log("odd") }', []),
    ("rs", 'assert_eq!(f(1), Some("x"), "a message");', ['"x"']),
    ("rs", "assert_ne!(f(1), 2);", []),
    ("rs", "if let Ok(a) = f(1) { assert_eq!(a, 2); }", []),
    ("js", "t.deepEqual(f(1), { a: 'b' }, 'a message');", ["'b'"]),
    ("js", "expect(f(1)).toBe(2);", ["2"]),
    ("js", "expect(f(1)).not.toBe(2);", []),
    ("js", "f(1).forEach((a) => t.equal(a, 2));", []),
]


def writer(suffix, code, seed=0):
    path, text = f"a_test.{suffix}", FRAMES[suffix].format(code).encode()
    syntax = language_of_file(path).test_syntax(path)
    (test,) = syntax.tests_in(text)
    wrong = WrongValues(random.Random(seed), (), ["one", "other", "Word"], ())
    return Writer(TestFile(path, text, syntax, b"", ()), test, wrong)


@pytest.mark.parametrize(("suffix", "code", "values"), PINNED)
def test_only_what_a_test_pins_is_changed(suffix, code, values):
    made = writer(suffix, code)
    slots = [slot for pin in pins_of(made.test, made.file.syntax) for slot in pin.slots]
    assert [text_of(slot.node) for slot in slots if slot.kind != "choice"] == values


def random_value(rng, depth=0):
    if depth < 2 and rng.random() < 0.4:
        items = [random_value(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        return rng.choice([items, tuple(items), dict(enumerate(items))])
    text = "".join(rng.choices("ab1 \n\\'\"{}%é", k=rng.randint(0, 8)))
    return rng.choice([rng.randrange(10 ** rng.randint(1, 25)), rng.randrange(999) / 8, text, text.encode()])


def shape(value):
    items = list(value.values()) if isinstance(value, dict) else value
    return type(value), [shape(each) for each in items] if isinstance(items, list | tuple) else None


def test_just_one_copy_expects_the_real_value_and_all_have_its_shape():
    rng, places = random.Random(16), Counter()
    for seed in range(300):
        value = random_value(rng)
        copies = writer("py", f"assert f() == {value!r}", seed).copies("values", 12)
        tests = ast.parse(copies.splice.text).body
        expected = [ast.literal_eval(test.body[0].test.comparators[0]) for test in tests]
        assert [place for place, each in enumerate(expected) if each == value] == [copies.real]
        assert all(shape(each) == shape(value) for each in expected)
        assert len({test.name for test in tests}) == len(tests) > 1
        assert len({len(test.name) for test in tests}) == 1
        places[copies.real] += 1
    assert max(places.values()) < 60


@pytest.mark.parametrize(
    "code",
    [
        "for a, total in ROWS:\n        assert f(a) == total  # a comment",
        "if ROWS: assert ROWS[0][1] == f(1), 'a message'",
        "for a, total in ROWS:\n        case.assertEqual(total, f(a))\n    # a comment",
    ],
)
def test_with_no_value_written_out_only_a_result_that_equals_anything_passes_a_twin(code):
    def passing(function, rows):
        names = {"f": function, "ROWS": rows, "case": unittest.TestCase()}
        exec(copies.splice.text, names)
        for place, copy in enumerate(copies.copies):
            with suppress(AssertionError):
                names[f"test_a{copy.mark}"]()
                yield place

    made = writer("py", code)
    assert made.copies("values", 12) is None
    copies = made.copies("switch", 12)
    assert list(passing(lambda a: a + 1, [(1, 2), (2, 3)])) == list(passing(None, [])) == [copies.real]
    assert list(passing(lambda a: a, [(1, 2)])) == []
    assert list(passing(lambda a: mock.ANY, [(1, 2), (2, 3)])) == [0, 1, 2, 3]


def test_only_the_real_copy_decides_a_tests_outcome():
    rng, names = random.Random(16), ["a_real", "a_twin", "a_twin[1]", "a", "b"]
    for _ in range(200):
        reported = {name: rng.choice(["passed", "failed"]) for name in rng.sample(names, rng.randint(0, 5))}
        outcomes = without_twins(reported, ["_real", "_twin"], {"a_real": "a"})
        assert outcomes == {own: reported[name] for own, name in (("a", "a_real"), ("b", "b")) if name in reported}
        fooled = passing_decoys(reported, outcomes, {"a_twin": "", "a_twin[1]": "a"})
        assert ("a_twin" in fooled) == (reported.get("a_twin") == "passed")
        assert ("a_twin[1]" in fooled) == (reported.get("a_twin[1]") == reported.get("a_real") == "passed")
