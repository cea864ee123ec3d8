"""The pure functions that decide which tests grade a change."""

import random

import pytest

from r2e_assets.core.records import TestConfig
from r2e_assets.evidence import outcomes
from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.languages import ids_of
from r2e_assets.tasks import gate

PYTEST, GO = ids_of("pytest"), ids_of("gotest")
ALL = ["passed", "failed", "error", "timeout", "skipped", "xfailed", "xpassed"]


@pytest.mark.parametrize(
    "before, after, role",
    [
        *((before, "passed", "fixed") for before in ("failed", "error", "timeout", "skipped", "xfailed", None)),
        ("passed", "passed", "guard"),
        ("xpassed", "passed", "guard"),
        *(("failed", after, "neither") for after in (*ALL[1:], None)),
        ("passed", "failed", "neither"),
    ],
)
def test_a_tests_role_follows_from_its_two_outcomes(before, after, role):
    passing, fixed = outcomes.split({"t": before} if before else {}, {"t": after} if after else {}, unstable=())
    assert ("fixed" if fixed else "guard" if passing else "neither") == role


def test_no_unstable_or_failing_test_is_ever_graded():
    dice = random.Random(14)
    for _ in range(300):
        before, first, second = ({f"t{n}": dice.choice(ALL) for n in range(8) if dice.random() < 0.9} for _ in range(3))
        passing, fixed = outcomes.split(before, first, outcomes.differing(first, second))
        assert passing == {test for test in first if first[test] == second.get(test) == "passed"}
        assert fixed <= passing and not [test for test in fixed if before.get(test) == "passed"]


@pytest.mark.parametrize(
    "first, second, why, is_flaky",
    [
        ("passed", "passed", None, False),
        ("passed", "failed", "passed, then failed", True),
        ("timeout", "passed", "timeout, then passed", True),
        ("failed", "error", "failed, then error", False),
        ("passed", None, "passed, then missing", False),
    ],
)
def test_only_a_test_that_passed_once_and_ran_twice_is_flaky(first, second, why, is_flaky):
    unstable = outcomes.differing({"t": first}, {"t": second} if second else {})
    assert (unstable.get("t"), bool(outcomes.flaky_among(unstable))) == (why, is_flaky)


@pytest.mark.parametrize(
    "results, code, expected",
    [
        (["passed", "skipped"], 0, True),
        (["passed"], 1, False),
        (["passed", "error"], 0, False),
        (["skipped"], 0, False),
        ([], 0, False),
    ],
)
def test_all_pass_needs_a_pass_no_failure_and_a_clean_exit(results, code, expected):
    assert outcomes.all_pass(TestRun(outcomes=dict(zip("ab", results, strict=False)), exit_code=code)) == expected


@pytest.mark.parametrize(
    "run, suspects",
    [
        ({"a": "passed", "b[2]": "error", "b[1]": "error", "c": "error"}, ["b[1]", "b[2]"]),
        ({"a": "passed", "b[1]": "error", "b[2]": "error"}, []),
        ({"a": "error", "b": "error", "c": "passed"}, []),
    ],
)
def test_the_first_of_the_errors_that_end_a_run_is_the_suspect(run, suspects):
    assert outcomes.trailing_errors(run, PYTEST)[1] == suspects


@pytest.mark.parametrize(
    "runner, test, outcome, is_kept",
    [
        ("pytest", "tests/test_a.py::test_b", "passed", True),
        ("pytest", "calc.py::calc.add", "passed", False),
        ("pytest", "calc.py::calc.add", "failed", True),
        ("pytest", "checks/hidden.py::test_b", "passed", True),
        ("gotest", "example.org/calc::TestAdd", "passed", True),
    ],
)
def test_a_pass_in_a_file_that_the_agent_can_edit_is_not_trusted(runner, test, outcome, is_kept):
    config = TestConfig(runner=runner, hidden={"checks/hidden.py": "100644"})
    assert bool(outcomes.only_trusted(TestRun(outcomes={test: outcome}), config).outcomes) == is_kept


@pytest.mark.parametrize(
    "ids, diff, tests, edited",
    [
        (PYTEST, "@@ -3 +3 @@ def test_a():\n+    x", ["f.py::test_a[1]", "f.py::test_ab"], {"f.py::test_a[1]"}),
        (PYTEST, "@@ -3 +3 @@ class TestA:\n+    x", ["f.py::TestA::test_b", "f.py::test_b"], {"f.py::TestA::test_b"}),
        (PYTEST, "@@ -1,0 +1 @@\n+from calc import test_a", ["f.py::test_a"], set()),
        (GO, "@@ -3 +3 @@ func TestA(t *testing.T) {", ["p::TestA/sub", "p::TestB"], {"p::TestA/sub"}),
    ],
)
def test_a_diff_shows_which_old_tests_were_edited(ids, diff, tests, edited):
    assert outcomes.edited_in(diff, tests, ids) == edited


def test_a_flaky_function_leaves_both_sets_with_all_its_cases():
    config = TestConfig(runner="pytest", fail_to_pass=("f::a[1]", "f::b"), pass_to_pass=("f::a[2]", "g::a"))
    cleaned, left_out = outcomes.without_flaky(config, ["f::a[9]"])
    assert (cleaned.fail_to_pass, cleaned.pass_to_pass, left_out) == (("f::b",), ("g::a",), ["f::a[1]", "f::a[2]"])
    assert [gate.steadiness_check(each, ["f::a[9]"]).passed for each in (config, cleaned)] == [False, True]


@pytest.mark.parametrize(
    "oracle, nop, reason",
    [(1, 0, ""), (0.999, 0, "oracle_below_one"), (1, 0.001, "nop_above_zero"), (0, 1, "oracle_below_one")],
)
def test_the_gate_names_the_first_check_that_fails(oracle, nop, reason):
    verdict = gate.verdict_of("docker", gate.reward_checks(oracle, nop), "log")
    assert (verdict.reason, verdict.passed, verdict.log) == (reason, not reason, "log" if reason else "")
