"""Gives a task its decoys: twins of its fail-to-pass tests that are seen to fail with the gold patch."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from r2e_assets.core.files import digest
from r2e_assets.core.records import Splice, TestConfig
from r2e_assets.evidence.change_files import declaring
from r2e_assets.evidence.outcomes import Outcomes, TestRun
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.evidence.twins import METHODS, Copies, Writer
from r2e_assets.evidence.wrong_values import WrongValues
from r2e_assets.languages import ids_of, narrowed
from r2e_assets.languages.pins import pins_of
from r2e_assets.languages.syntax import text_of
from verifier.test_reward import FAILURES, PASSED

_COPIES = ((40, 12), (150, 6))  # by the most fail-to-pass tests
_FEWEST_COPIES = 4
_MAX_TEST_BYTES = 8000  # a longer test gets the fewest
_SLOW_SEC = 10  # twins that add more time than this are made fewer


@dataclass
class _Plan:
    """One test, the ways of copying it that are still to be tried, and the copies that are being tried."""

    writer: Writer
    methods: list[str] = field(default_factory=lambda: list(METHODS))
    copies: Copies | None = None

    def write(self, count: int) -> None:
        """Takes the first of the methods that applies."""
        self.copies, test = None, self.writer.test
        count = count if test.end - test.start <= _MAX_TEST_BYTES else _FEWEST_COPIES
        for method in METHODS:
            if method in self.methods and not self.copies:
                self.methods.remove(method)
                self.copies = self.writer.copies(method, count)


class _Case(NamedTuple):
    """One result that a copy reported."""

    test: str
    plain: str  # its id without the copy's mark
    place: int  # of the copy
    position: int  # among that copy's results


@dataclass
class Sorted:
    """What one test's copies came to with the gold patch."""

    real_ids: dict[str, str] = field(default_factory=dict)
    decoys: dict[str, str] = field(default_factory=dict)  # to the id of the real test, if that is known
    easy: set[str] = field(default_factory=set)


def with_decoys(
    runs: Runs, config: TestConfig, before: TestRun, after: TestRun, tests: Sequence[HiddenTest]
) -> TestConfig:
    """`before` and `after` are the runs without the fix and with it. A test that no method suits stays as it is."""
    plans = list(_plans(runs, config, before.log, tests))
    count = next((count for most, count in _COPIES if len(config.fail_to_pass) <= most), _FEWEST_COPIES)
    for plan in plans:
        plan.write(count)
    graded = {*config.fail_to_pass, *config.pass_to_pass}
    while plans := [plan for plan in plans if plan.copies]:
        trial = config.replace(twins=_splices(plans), only=_with_marks(config.only, _marks(plans)))
        copied, run = runs.settled("decoys", trial, runs.change.gold)
        if count > _FEWEST_COPIES and run.seconds > 2 * after.seconds + _SLOW_SEC:
            count = _FEWEST_COPIES
            for plan in plans:
                plan.methods = list(METHODS)
                plan.write(count)
            continue
        results = [sort_copies(plan.copies, run.outcomes, after.outcomes) for plan in plans if plan.copies]
        if not (unfit := _unfit(plans, results, run.outcomes, graded)):
            return _completed(runs, copied.replace(only=config.only), plans, results)
        for plan in unfit:
            plan.write(count)
    return config


def passed_unfixed(runs: Runs, config: TestConfig) -> frozenset[str]:
    """Takes twins that were made on other code. Returns the decoys whose wrong value this code gives."""
    bare = config.without_twins().replace(twins=config.twins, only=_with_marks(config.only, config.twin_marks))
    unfixed = runs.run("decoys_before", bare).outcomes
    return frozenset(test for test, real in config.decoys.items() if not real and unfixed.get(test) == PASSED)


def sort_copies(copies: Copies, reported: Outcomes, original: Outcomes) -> Sorted:
    """Tells the real copies from the decoys. A twin that passes with the gold patch is neither."""
    result, mixed = Sorted(), copies.has_real_cases_in_each
    cases = [
        _Case(test, test.replace(copy.mark, ""), place, position)
        for place, copy in enumerate(copies.copies)
        for position, test in enumerate(test for test in reported if copy.mark and copy.mark in test)
    ]
    is_real = {
        case: (mixed or case.place == copies.real) and reported[case.test] == original.get(case.plain) for case in cases
    }
    # A case's id may hold the value that was changed. Its position among the cases is the same in every copy.
    by_position = {case.position: case.plain for case in cases if mixed and is_real[case]}
    always_passes = all(original[case.plain] == PASSED for case in cases if case.plain in original)
    for case in cases:
        real = by_position.get(case.position, case.plain if case.plain in original else "")
        # A case that fails even with its real value might pass under a better fix.
        passes_with_its_value = original[real] == PASSED if real else always_passes
        if is_real[case]:
            if case.plain not in result.real_ids.values():
                result.real_ids[case.test] = case.plain
        elif (mixed or case.place != copies.real) and reported[case.test] in FAILURES and passes_with_its_value:
            result.decoys[case.test] = real
            if copies.copies[case.place].is_easy_to_pass:
                result.easy.add(case.test)
    return result


def _unfit(plans: list[_Plan], results: list[Sorted], reported: Outcomes, graded: set[str]) -> list[_Plan]:
    """Returns the plans that gave no decoy or lost a graded test. If no one of them lost it, any may be the cause."""
    passing = {real for result in results for test, real in result.real_ids.items() if reported[test] == PASSED}
    lost = [test for test in graded - passing if reported.get(test) != PASSED]
    unfit = [
        plan
        for plan, result in zip(plans, results, strict=True)
        if not result.decoys or any(declaring(test, plan.writer.file.path, [plan.writer.test]) for test in lost)
    ]
    return unfit or (plans if lost else [])


def _completed(runs: Runs, copied: TestConfig, plans: list[_Plan], results: list[Sorted]) -> TestConfig:
    """A twin that unfixed code passes is a decoy only beside its real test. With that unknown, it is none."""
    copied, results = _without_needless_twins(copied, plans, results)
    copies = [test for result in results for test in result.decoys]
    # Twins that siblings share are made on the unbroken tree, and tried on each broken one later.
    unfixed = runs.run("decoys_before", narrowed(copied, copies), runs.stub).outcomes if runs.change.gold else {}
    decoys = {}
    for result in results:
        for test, real in result.decoys.items():
            if test not in result.easy and unfixed.get(test) != PASSED:
                decoys[test] = ""
            elif real:
                decoys[test] = real
    return copied.replace(
        twin_marks=_marks(plans),
        real_ids=dict(sorted(pair for result in results for pair in result.real_ids.items())),
        decoys=dict(sorted(decoys.items())),
    )


def _without_needless_twins(
    copied: TestConfig, plans: list[_Plan], results: list[Sorted]
) -> tuple[TestConfig, list[Sorted]]:
    """A case that passes without the fix needs no decoys, if its real copy says nothing of the other cases'."""
    needless = {
        test
        for plan, result in zip(plans, results, strict=True)
        for test, real in result.decoys.items()
        if plan.copies and plan.copies.has_real_cases_in_each and real and real not in copied.fail_to_pass
    }
    kept = [
        replace(each, decoys={test: real for test, real in each.decoys.items() if test not in needless})
        for each in results
    ]
    if not ids_of(copied.runner).can_leave_out or not all(each.decoys for each in kept):
        return copied, results
    return copied.replace(deselect=(*copied.deselect, *sorted(needless))), kept


def _marks(plans: list[_Plan]) -> tuple[str, ...]:
    return tuple(sorted(copy.mark for plan in plans if plan.copies for copy in plan.copies.copies if copy.mark))


def _with_marks(only: Mapping[str, tuple[str, ...]], marks: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The runner is not yet told the marks, so it would not know the copies for the functions that are to run."""
    return {path: tuple(name + mark for name in names for mark in ("", *marks)) for path, names in only.items()}


def _splices(plans: list[_Plan]) -> dict[str, tuple[Splice, ...]]:
    splices: dict[str, tuple[Splice, ...]] = {}
    for plan in plans:
        path = plan.writer.file.path
        splices[path] = (*splices.get(path, ()), *([plan.copies.splice] if plan.copies else []))
    return splices


def _plans(runs: Runs, config: TestConfig, log: str, tests: Sequence[HiddenTest]) -> Iterator[_Plan]:
    chosen = [(test.file.with_failures(log), test.declared) for test in tests]
    taken = {text_of(pin.slots[0].node).strip("\"'") for file, test in chosen for pin in pins_of(test, file.syntax)}
    # The patch's code can know neither the gold patch nor the commit, so it cannot repeat these draws.
    rng = random.Random(digest(runs.change.gold.hex() or runs.item.head, config.fail_to_pass))
    for file, test in chosen:
        strings = " ".join(re.findall(r"""["'`]([^"'`\n]*)["'`]""", file.text.decode()))
        words = sorted(set(re.findall(r"(?<!\\)\b[A-Za-z]+\b", strings)))
        yield _Plan(Writer(file, test, WrongValues(rng, runs.added_words, words, taken)))
