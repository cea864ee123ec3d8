"""Finds a change's stable fail-to-pass tests by running them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, takewhile

from r2e_assets.errors import Skip
from r2e_assets.models import Evidence, Item, TestConfig, Trial
from r2e_assets.pipelines.benches import BROKEN, Bench, TryAnother
from verifier.paths import is_test
from verifier.test_reward import FAILURES, PASSED

_KILLED = -9


def fail_to_pass(
    bench: Bench, config: TestConfig, hidden: Mapping[str, bytes], gold: bytes
) -> tuple[TestConfig, dict[str, str]]:
    """Run once before the fix and twice after. Returns the task's test settings, and the tests that were unstable."""
    before = bench.run("before", config, hidden)
    outcomes = set(before.tests.values())
    if _exit_code(before) == 0 and PASSED in outcomes and outcomes.isdisjoint(FAILURES):
        if _has_own_tests(bench, config, before, ["skipped"]):
            raise TryAnother("no_fail_to_pass", "the change's tests are skipped", before.log)
        raise Skip("no_fail_to_pass", "the tests pass without the fix")
    first = bench.run("after", config, hidden, gold)
    if _exit_code(first) == _KILLED:
        raise Skip("tests_hit_limit", first.log.strip().rpartition("\n")[2], first.log)
    if PASSED not in first.tests.values():
        raise TryAnother(BROKEN, "no test passes with the fix", first.log)
    config, first = _without_wreckers(bench, config, hidden, gold, first)
    if config.deselect:
        before = bench.run("before", config, hidden)
    if all(before.tests.get(test) == PASSED for test, outcome in first.tests.items() if outcome == PASSED):
        reason = BROKEN if "error" in first.tests.values() else "no_fail_to_pass"
        # Another environment is worth a try only if what does not pass is the change's own tests.
        own = config.runner != "pytest" or _has_own_tests(bench, config, first, [*FAILURES, "skipped"])
        kind = TryAnother if reason == BROKEN or own else Skip
        raise kind(reason, "the tests that fail without the fix fail with it too", first.log)

    unstable = dict.fromkeys(config.deselect, "breaks the tests after it")
    unstable |= {test: outcome for test, outcome in first.tests.items() if outcome == "timeout"}
    config = config.but(deselect=tuple(unstable))
    second = bench.run("after", config, hidden, gold)
    for test in sorted((first.tests.keys() | second.tests.keys()) - unstable.keys()):
        one, other = first.tests.get(test, "missing"), second.tests.get(test, "missing")
        if one != other:
            unstable[test] = f"{one}, then {other}"
    unstable |= _cases_of(_flaky_functions(unstable), first.tests.keys() - unstable.keys(), "another case is unstable")
    stable = sorted(test for test, outcome in first.tests.items() if outcome == PASSED and test not in unstable)
    fixed = {test for test in stable if before.tests.get(test) in (*FAILURES, "xfailed", "skipped", None)}
    if not fixed:
        raise Skip("unstable_tests", ", ".join(list(unstable)[:5]))
    if fixed - before.tests.keys():
        fixed = fixed - _passed_on_the_base(bench, config, hidden, before) or _edited(bench, config, fixed)
    kept = [test for test in stable if test not in fixed]
    return config.but(fail_to_pass=tuple(sorted(fixed)), pass_to_pass=tuple(kept)), unstable


def _without_wreckers(
    bench: Bench, config: TestConfig, hidden: Mapping[str, bytes], gold: bytes, run: Trial
) -> tuple[TestConfig, Trial]:
    """A test that closes stdout, say, makes an error of each later one. Without it, those can guard or grade."""
    while config.runner == "pytest":
        errors = [test for test, _ in takewhile(lambda pair: pair[1] == "error", reversed(run.tests.items()))]
        functions = [test.partition("[")[0] for test in errors]
        if len(set(functions)) < 2:
            break
        suspects = (test for test, function in zip(errors, functions, strict=True) if function == functions[-1])
        fewer = config.but(deselect=(*config.deselect, *sorted(suspects)))
        retry = bench.run("after", fewer, hidden, gold)
        if not any(retry.tests.get(test) == PASSED for test in errors):
            break
        config, run = fewer, retry
    return config, run


def _has_own_tests(bench: Bench, config: TestConfig, run: Trial, outcomes: Sequence[str]) -> bool:
    """Whether a test that the change touches has one of these outcomes."""
    item = bench.item
    touched = bench.context.mirror.diff(item.base, item.head, config.hidden).decode(errors="replace")
    names = (test.partition("[")[0].split("::") for test, outcome in run.tests.items() if outcome in outcomes)
    return any(name in touched for parts in names for name in parts[1:])


def _passed_on_the_base(bench: Bench, config: TestConfig, hidden: Mapping[str, bytes], before: Trial) -> set[str]:
    """Old tests that gave no result only because their file needs a new name in order to load.

    Were they counted as fail-to-pass, an empty stub of that name would earn most of the reward.
    """
    base = bench.context.tree(bench.item.base)
    old = tuple(path for path in config.targets if path in base.sizes or path not in config.hidden)
    if config.targets and not old:
        return set()
    settings = {path: mode for path, mode in config.hidden.items() if not is_test(path)}
    files = {path: content for path, content in hidden.items() if path in settings}
    baseline = bench.run("baseline", config.but(targets=old, hidden=settings, inline=config.inline and {}), files)
    return {test for test, outcome in baseline.tests.items() if outcome == PASSED and test not in before.tests}


def _edited(bench: Bench, config: TestConfig, old: set[str]) -> set[str]:
    """With no new test, the evidence is those old ones that the change edits. A hunk's header names its function."""
    item = bench.item
    diff = bench.context.mirror.text("diff-tree", "-p", "-U0", item.base, item.head, "--", *config.hidden)
    names = set(re.findall(r"(?m)(?:^[+-]|@@) *(?:async def|def|class|func) (\w+)", diff))
    edited = {test for test in old if names.intersection(re.split("::|/", test.partition("[")[0].partition("::")[2]))}
    if not edited and config.runner == "pytest":
        raise Skip("no_fail_to_pass", "the tests are old ones, and fail only for want of a name that a stub would give")
    return edited or old


def without_flaky_tests(items: Sequence[Item]) -> list[Item]:
    """Two runs miss most races, but a repository's tasks share their tests: what one has caught, all leave out."""
    flaky = {name for item in items if item.evidence for name in _flaky_functions(item.evidence.unstable)}

    def cleaned(found: Evidence) -> Evidence:
        graded = {"fail_to_pass": found.tests.fail_to_pass, "pass_to_pass": found.tests.pass_to_pass}
        more = _cases_of(flaky, chain(*graded.values()), "unstable in another task")
        kept = {kind: tuple(test for test in tests if test not in more) for kind, tests in graded.items()}
        return found.but(tests=found.tests.but(**kept), unstable=found.unstable | more)

    return [item.but(evidence=cleaned(item.evidence)) if flaky and item.evidence else item for item in items]


def _flaky_functions(unstable: Mapping[str, str]) -> set[str]:
    return {test.partition("[")[0] for test, why in unstable.items() if PASSED in why and "missing" not in why}


def _cases_of(functions: set[str], tests: Iterable[str], why: str) -> dict[str, str]:
    return {test: why for test in sorted(tests) if test.partition("[")[0] in functions}


def _exit_code(trial: Trial) -> int:
    return int((trial.details or {})["exit_code"])
