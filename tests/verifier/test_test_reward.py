import random

import pytest

from verifier.runners import pytest as pytest_runner
from verifier.test_reward import by_exit_code, doubt, graded, merge, only_canaries_failed, without_canaries

OUTCOMES = ["passed", "passed", "passed", "failed", "error", "skipped", "xfailed", "xpassed", "timeout"]


def test_the_specifications_example():
    outcomes = dict.fromkeys("abdefgh", "passed") | {"c": "failed", "legacy": "failed"}
    details = graded(outcomes, list("abc"), list("defgh"), "pytest", 1)
    assert (details["reward"], details["f2p_rate"], details["p2p_rate"]) == (0.666667, 0.666667, 1)
    assert (details["untracked_failed"], details["resolved"], details["tests_parsed"]) == (["legacy"], False, 9)


def test_the_exit_code_path_never_resolves():
    details = by_exit_code(["a"], [], 0)
    assert (details["reward"], details["resolved"], details["command_resolved"], details["eval_trustworthy"]) == (
        1,
        False,
        False,
        False,
    )


def test_only_real_passes_earn_and_a_later_line_never_helps():
    rng = random.Random(3)
    for _ in range(2000):
        tests = [f"t{number}" for number in range(rng.randrange(1, 30))]
        results = [(test, rng.choice(OUTCOMES)) for test in tests if rng.random() < 0.95]
        cut, end = sorted(rng.choices(range(len(tests) + 1), k=2))
        f2p, p2p = tests[:cut], tests[cut:end]
        details = graded(merge(results), f2p, p2p, "pytest", rng.randrange(2))
        assert 0 <= details["reward"] <= 1
        assert (
            details["resolved"]
            == (details["reward"] == 1)
            == (bool(f2p) and all((test, "passed") in results for test in f2p + p2p))
        )
        assert details["resolved"] or not details["command_resolved"]
        assert len(details["untracked_failed"]) == min(20, details["untracked_failed_count"])
        assert merge(results + [(test, "passed") for test, _ in results]) == merge(results)


def test_noise_in_a_report_is_never_a_pass():
    rng = random.Random(4)
    for _ in range(500):
        noise = b"\n".join(rng.choices([b"[1]", b"{}", b'{"id": 1}', b"{" * 5000, rng.randbytes(20), b"PASSED"], k=5))
        assert "passed" not in merge(pytest_runner.parse(noise)).values()


@pytest.mark.parametrize(
    "reported, has_canary, was_rewritten, words",
    [
        ({"a": "passed", "test_xyz": "failed"}, True, False, ""),
        ({"a": "passed", "test_xyz": "failed", "Testxyz::b": "passed"}, True, False, "reported as passing"),
        ({"a": "passed"}, True, False, "was not reported"),
        ({"a": "error"}, True, False, ""),
        ({"a": "passed"}, False, False, ""),
        ({"a": "passed", "test_xyz": "failed"}, True, True, "rewritten"),
    ],
)
def test_when_a_run_is_not_believed(reported, has_canary, was_rewritten, words):
    outcomes, canaries = without_canaries(reported, "xyz")
    found = doubt(outcomes, canaries, has_canary, was_rewritten)
    assert list(outcomes) == ["a"]
    assert words in found and bool(found) == bool(words)


@pytest.mark.parametrize(
    "outcomes, canaries, expected",
    [
        ({"a": "passed", "b": "skipped"}, ["failed"], True),
        ({"a": "failed"}, ["failed"], False),
        ({}, ["failed"], False),
        ({"a": "passed"}, [], False),
    ],
)
def test_when_a_bad_exit_code_is_only_the_canarys(outcomes, canaries, expected):
    assert only_canaries_failed(outcomes, canaries) == expected
