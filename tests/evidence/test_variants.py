"""The mutation operators, and the wrong fixes that come from a change."""

import ast
import inspect
import random
import textwrap

import pytest

from r2e_assets.evidence.variants import LEAVE_OUT_HUNK, Edited, with_bodies, wrong_fixes
from r2e_assets.languages import language_of_file
from r2e_assets.languages.mutations import OPERATORS, mutations

SOURCES = {
    "a.py": """def f(a, b):
    if a < 2 and not b:  # small
        a += g(a, "x").strip()
    for each in max(a, [b, b]):
        if b:
            return True
    return a is None
class C:
    def m(self): pass
""",
    "a.go": """package a
func f(a int, b bool) bool {
    if a < 2 && !b { // small
        a += g(a, "x").Len()
    }
    for range max(a, 1) { if b { return true } }
    return b
}
""",
    "a.rs": """fn f(mut a: i32, b: bool) -> bool {
    if a < 2 && !b { // small
        a += g(a, "x").len();
    }
    for _ in max(a, a) { if b { return true; } }
    b
}
""",
    "a.ts": """function f(a: number, b: boolean) {
    if (a < 2 && !b) { // small
        a += g(a, "x").trim();
    }
    for (const each of max(a, [a, b])) { if (b) { return true; } }
    return a === null;
}
class C { m() {} }
""",
}


def variants(old, new, path="a.py"):
    return wrong_fixes([Edited(path, old.encode(), new.encode())])


@pytest.mark.parametrize("path", SOURCES)
def test_each_operator_applies_in_each_language_that_suits_it_and_leaves_code_that_parses(path):
    source, syntax = SOURCES[path].encode(), language_of_file(path).code_syntax(path)
    found = mutations(source, syntax, range(20))
    untyped = {"loosen_comparison", "drop_item", "drop_method"}  # where types are checked, these would not build
    assert {each.operator for each in found} == set(OPERATORS) - (set() if syntax.has_truthiness else untyped)
    for each in found:
        assert each.applied(source) != source
        assert not syntax.grammar.parse(each.applied(source)).has_error, each


@pytest.mark.parametrize("module", [textwrap, random])
def test_a_mutant_of_real_code_compiles_to_other_code_and_keeps_the_rest_of_the_text(module):
    source = inspect.getsource(module)
    original = ast.dump(ast.parse(source))
    for variant in random.Random(1).sample(variants("", source), 40):
        assert ast.dump(ast.parse(variant.text)) != original, variant.as_survivor()
        assert variant.text.startswith(source.encode()[: variant.start])


def test_only_changed_lines_are_mutated():
    old = "def f(a):\n    b = a + 1\n    return a - b\n"
    assert {each.line for each in variants(old, old.replace("a - b", "a * b"))} == {3}


@pytest.mark.parametrize(
    "new",
    [
        "def f(a):  # a is 1\n    return a + 1\n",
        'def f(a):\n    """Adds 1."""\n    return a + 1\n',
        "def f(a: list[int]) -> int:\n    return a + 1\n",
        "def f(a):\n    return (\n        a + 1\n    )\n",
        "import os\n\n\ndef f(a):\n    log.debug('at %s', 1)\n    return a + 1\n",
    ],
)
def test_a_change_without_effect_has_no_variant(new):
    assert not variants("def f(a):\n    return a + 1\n", new)


def test_a_hunk_is_left_out_only_if_another_remains():
    filler = "".join(f"line_{number} = 0\n" for number in range(9))
    old = f"a = b\n{filler}c = d\n{filler}# old\n"
    new = f"a = e\n{filler}c = f\n{filler}# new\n"
    left_out = [each.text.decode() for each in variants(old, new) if each.operator == LEAVE_OUT_HUNK]
    assert sorted(left_out) == [new.replace("a = e", "a = b"), new.replace("c = f", "c = d")]
    assert not variants(old, old.replace("a = b", "a = e"))


def test_an_error_s_wording_and_tests_inside_the_source_are_left_alone():
    assert [each.operator for each in variants("", 'raise ValueError("no " + str(1))\n')] == ["drop_statement"]
    assert not variants("", "#[cfg(test)]\nmod tests {\n    fn t() { let a = 1 + 2; }\n}\n", "a.rs")


def test_a_function_that_only_gives_a_constant_keeps_its_body():
    new = b"def version():\n    return 2\n\n\ndef f(a):\n    return a + 1\n"
    assert with_bodies(Edited("a.py", b"", new), "return 7") == new.replace(b"a + 1", b"7")
