"""Decides from the outcomes of test runs which tests grade a change. These are pure functions: none runs anything."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

from pydantic import Field

from r2e_assets.core.records import Record, TestConfig
from r2e_assets.languages import PATHS, ids_of
from r2e_assets.languages.test_ids import TestIds
from verifier.paths import PathClasses
from verifier.test_reward import FAILURES, PASSED

SKIPPED, MISSING = "skipped", "missing"
Outcomes = Mapping[str, str]  # from a test's id to its outcome, in the order that they were reported
_KILLED = -9
_COUNT_AS_FAILING = (*FAILURES, "xfailed", SKIPPED, MISSING)


class Covered(Record):
    """The places, as PATH:PLACE, that one test ran. With no `test` it stands for the whole run."""

    test: str = ""
    seconds: float = 0
    ran: tuple[str, ...] = ()
    seen: dict[str, str] = Field(default_factory=dict)  # the results that a recorder was not expecting, by its key


class TestRun(Record):
    __test__ = False

    outcomes: dict[str, str]
    exit_code: int = 0
    log: str = ""
    seconds: float = 0
    rewritten: tuple[str, ...] = ()  # the tests and test data that changed during the run
    coverage: tuple[Covered, ...] = ()

    @property
    def was_stopped(self) -> bool:
        return self.exit_code == _KILLED


def with_outcome(outcomes: Outcomes, *wanted: str) -> list[str]:
    return [test for test, outcome in outcomes.items() if outcome in wanted]


def only_trusted(run: TestRun, config: TestConfig) -> TestRun:
    """Leaves out the passes of tests that the agent's patch could write or remove, such as a doctest in the source."""
    ids, classes = ids_of(config.runner), PathClasses(PATHS.tests, PATHS.settings, config.source)
    files = {test: ids.file(test) for test in with_outcome(run.outcomes, PASSED)}
    editable = {
        path
        for path in set(files.values())
        if path and path not in config.hidden and not classes.is_protected(path, config.protect)
    }
    return run.replace(outcomes={test: each for test, each in run.outcomes.items() if files.get(test) not in editable})


def all_pass(run: TestRun) -> bool:
    outcomes = set(run.outcomes.values())
    return run.exit_code == 0 and PASSED in outcomes and outcomes.isdisjoint(FAILURES)


def gains_a_pass(before: Outcomes, after: Outcomes) -> bool:
    return any(before.get(test) != PASSED for test in with_outcome(after, PASSED))


def trailing_errors(outcomes: Outcomes, ids: TestIds) -> tuple[list[str], list[str]]:
    """Returns the errors that end a run, and the cases of the first function among them.

    A test that closes stdout, say, makes an error of itself and of every later test. Errors of one function alone
    suggest no such thing, and give two empty lists.
    """
    errors = list(takewhile(lambda test: outcomes[test] == "error", reversed(list(outcomes))))
    if len(set(map(ids.function, errors))) < 2:
        return [], []
    return errors, sorted(test for test in errors if ids.function(test) == ids.function(errors[-1]))


def differing(first: Outcomes, second: Outcomes, ignored: Collection[str] = ()) -> dict[str, str]:
    """Returns the tests whose outcomes differ between two runs of the same code, each with both outcomes."""
    tests = sorted((first.keys() | second.keys()) - set(ignored))
    pairs = {test: (first.get(test, MISSING), second.get(test, MISSING)) for test in tests}
    return {test: f"{one}, then {other}" for test, (one, other) in pairs.items() if one != other}


def flaky_among(unstable: Mapping[str, str]) -> dict[str, str]:
    """Returns the unstable tests that passed once and did not pass once. One whose id changed is not among them."""
    return {test: why for test, why in unstable.items() if PASSED in why and MISSING not in why}


def cases_of(flaky: Iterable[str], tests: Iterable[str], ids: TestIds) -> list[str]:
    """Returns those of the tests that are cases of a flaky test's function."""
    functions = set(map(ids.function, flaky))
    return sorted(test for test in tests if ids.function(test) in functions)


def split(before: Outcomes, after: Outcomes, unstable: Collection[str]) -> tuple[set[str], set[str]]:
    """Returns the tests that pass steadily with the fix, and those of them that did not pass without it."""
    passing = {test for test in with_outcome(after, PASSED) if test not in unstable}
    return passing, {test for test in passing if before.get(test, MISSING) in _COUNT_AS_FAILING}


def broken(tests: Iterable[str], after: Outcomes) -> list[str]:
    """Returns those of the tests that fail in this run, or whose file no longer loads."""
    return sorted(test for test in tests if after.get(test, after.get(test.partition("::")[0])) in FAILURES)


def hidden_by_a_load_error(baseline: Outcomes, before: Outcomes) -> set[str]:
    """Returns the old tests that pass on the base, and gave no result before the fix only as their file did not load.

    Were they counted as fail-to-pass, an empty stub of the name that the file needs would earn most of the reward.
    """
    return {test for test in with_outcome(baseline, PASSED) if test not in before}


def named_in(diff: str, tests: Iterable[str], ids: TestIds) -> bool:
    """Tells whether a diff of the test files mentions any of the tests."""
    return any(name in diff for test in tests for name in ids.names(test))


def edited_in(diff: str, tests: Iterable[str], ids: TestIds) -> set[str]:
    """Returns the tests that a diff with no context lines edits. A hunk's header names its function."""
    names = set(re.findall(rf"(?m)(?:^[+-]|@@) *(?:{ids.declaration}) (\w+)", diff))
    return {test for test in tests if names.intersection(ids.names(test))}


def without_flaky(config: TestConfig, flaky: Iterable[str]) -> tuple[TestConfig, list[str]]:
    """Takes the repository's flaky tests out of both graded sets. Returns the new settings, and what was taken out."""
    left_out = cases_of(flaky, (*config.fail_to_pass, *config.guards), ids_of(config.runner))
    return config.without(set(left_out)) if left_out else config, left_out
