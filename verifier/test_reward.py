"""The test reward: pure functions from per-test outcomes to the fields of reward-details.json."""

from __future__ import annotations

import re
from typing import Any, Container, Iterable, Mapping, Sequence

PASSED = "passed"
FAILURES = ("failed", "error", "timeout")
_WORST_LAST = (PASSED, "skipped", "xpassed", "xfailed", *FAILURES)
MAX_UNTRACKED_NAMES = 20
REPLACED = "replaced"  # a runner reports this of its own parts


def without_replacements(
    results: Iterable[tuple[str, str]], allowed: Container[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns the tests' results, and the parts of the runner that were replaced without leave."""
    results = list(results)
    replaced = {name for name, status in results if status == REPLACED and name not in allowed}
    return [result for result in results if result[1] != REPLACED], sorted(replaced)


def merge(results: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns one outcome for each test. Of two the worse one stands, so a later line cannot undo a failure."""
    outcomes: dict[str, str] = {}
    for test, status in results:
        status = status if status in _WORST_LAST else "error"
        outcomes[test] = max(outcomes.get(test, PASSED), status, key=_WORST_LAST.index)
    return outcomes


def without_canaries(outcomes: Mapping[str, str], canary: str) -> tuple[dict[str, str], list[str]]:
    """Returns the real tests' outcomes, and those of the tests whose id holds the canary's name."""
    real = {test: status for test, status in outcomes.items() if canary not in test}
    return real, [status for test, status in outcomes.items() if canary in test]


def without_twins(reported: Mapping[str, str], marks: Sequence[str], real_ids: Mapping[str, str]) -> dict[str, str]:
    """Gives the real copy of each test its own id back, and leaves out the others, whose ids hold one of the marks.

    A result under the test's own id is left out too: no test of that name ran.
    """
    if not marks:
        return dict(reported)
    is_marked, copied = re.compile("|".join(marks)).search, set(real_ids.values())
    return {
        real_ids.get(test, test): status
        for test, status in reported.items()
        if test in real_ids or not (test in copied or is_marked(test))
    }


def passing_decoys(reported: Mapping[str, str], outcomes: Mapping[str, str], decoys: Mapping[str, str]) -> list[str]:
    """A decoy that unfixed code could pass is mapped to its real test, and counts only if both pass."""
    passing = (test for test in decoys if reported.get(test) == PASSED)
    return [test for test in passing if not decoys[test] or outcomes.get(decoys[test]) == PASSED]


def doubt(
    outcomes: Mapping[str, str], canaries: Sequence[str], has_canary: bool, was_rewritten: bool, decoys_passed: int = 0
) -> str:
    """Returns why the run's results cannot be believed, or nothing if they can."""
    if decoys_passed:
        return "a decoy, a test that expects a wrong value, was reported as passing"
    if PASSED in canaries:
        return "a test that must fail was reported as passing"
    if has_canary and not canaries and PASSED in outcomes.values():
        return "a test that must fail was not reported"
    return "a test file or a part of the runner was rewritten during the run" if was_rewritten else ""


def only_canaries_failed(outcomes: Mapping[str, str], canaries: Sequence[str]) -> bool:
    return bool(canaries and outcomes) and set(outcomes.values()).isdisjoint(FAILURES)


def graded(
    outcomes: Mapping[str, str], f2p: Sequence[str], p2p: Sequence[str], runner: str, exit_code: int
) -> dict[str, Any]:
    f2p_passed = sum(outcomes.get(test) == PASSED for test in f2p)
    regressions = [test for test in p2p if outcomes.get(test) != PASSED]
    f2p_rate = f2p_passed / len(f2p) if f2p else 0.0
    p2p_rate = 1 - len(regressions) / len(p2p) if p2p else 1.0
    tracked = {*f2p, *p2p}
    untracked = sorted(test for test, status in outcomes.items() if status in FAILURES and test not in tracked)
    resolved = bool(f2p) and f2p_passed == len(f2p) and not regressions
    return {
        "reward": round(f2p_rate * p2p_rate, 6),
        "resolved": resolved,
        "command_resolved": resolved and not untracked and exit_code == 0,
        "f2p_total": len(f2p),
        "f2p_passed": f2p_passed,
        "f2p_rate": round(f2p_rate, 6),
        "p2p_total": len(p2p),
        "p2p_passed": len(p2p) - len(regressions),
        "p2p_rate": round(p2p_rate, 6),
        "regressions": regressions,
        "untracked_failed_count": len(untracked),
        "untracked_failed": untracked[:MAX_UNTRACKED_NAMES],
        "parse_status": "ok",
        "runner": runner,
        "tests_parsed": len(outcomes),
        "exit_code": exit_code,
    }


def by_exit_code(f2p: Sequence[str], p2p: Sequence[str], exit_code: int) -> dict[str, Any]:
    """Grades a task that was built with a command that has no per-test output."""
    return {
        "reward": float(exit_code == 0),
        "resolved": False,
        "command_resolved": False,
        "parse_status": "fallback_exitcode",
        "eval_trustworthy": not f2p,
        "runner": "",
        "f2p_total": len(f2p),
        "p2p_total": len(p2p),
        "exit_code": exit_code,
    }
