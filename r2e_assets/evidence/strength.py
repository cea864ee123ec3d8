"""Measures how many wrong fixes a task's tests catch, and refuses a task that a constant passes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from r2e_assets.context.options import StrengthOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Strength, Survivor
from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.evidence.variants import Variant, with_bodies, wrong_fixes
from r2e_assets.languages import narrowed
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.pins import expected_of
from r2e_assets.tasks.trial import enough_seconds
from verifier.test_reward import PASSED

_MOST_CONSTANTS = 2
_ENOUGH_VARIANTS = 10


def variants_of(runs: Runs, options: StrengthOptions) -> list[Variant]:
    found = wrong_fixes(runs.edited) if options.strength else []
    return list(itertools.islice(filter(Variant.is_well_formed, found), options.max_variants))


def measure(runs: Runs, config: TestConfig, widest: TestRun, variants: Sequence[Variant]) -> Strength | None:
    """Returns None for a fix that has no variant. Raises Skip if a constant passes."""
    try:
        grader = _Grader(runs, config, widest)
        grader.check_no_constant_passes()
        return grader.strength(variants) if variants else None
    finally:
        runs.bench.keeps_dependencies = False


def lines_of(variants: Sequence[Variant]) -> dict[str, tuple[int, ...]]:
    """Returns the lines, by path, for which it saves time to know the tests that run them."""
    lines: defaultdict[str, set[int]] = defaultdict(set)
    for variant in variants:
        lines[variant.file.path] |= {row + 1 for row in variant.rows}
    return {path: tuple(sorted(numbers)) for path, numbers in lines.items() if numbers}


def constants(code: CodeSyntax | None, tests: Sequence[HiddenTest]) -> Iterator[str]:
    """Yields an empty body, and bodies that give what the tests expect, if those expect few different things."""
    yield ""
    found = Counter(each for test in tests for each in expected_of(test.declared, test.syntax))
    if not code or len(found) > 2 * _MOST_CONSTANTS:
        return
    for expected, _ in found.most_common(_MOST_CONSTANTS):
        if not expected.error:
            values = [expected.value] if expected.value else code.truths
            yield from (code.returning.format(value=value) for value in values)
        elif code.raising:
            yield code.raising.format(error=expected.error, message=expected.value)


@dataclass
class _Grader:
    """Tells whether a patch scores 1, with as few tests as can show it. Decoys are left out: no wrong fix forges."""

    runs: Runs
    config: TestConfig
    widest: TestRun  # with the gold patch and every graded test. It may have the coverage of the variants' lines

    def __post_init__(self) -> None:
        """The gold patch is the control for each way of saving time."""
        self.config = self.config.without_twins()
        self._own = narrowed(self.config, self.config.fail_to_pass)
        self._own_sec = self.widest.seconds
        self.runs.bench.keeps_dependencies = True
        control = self._run(self._own, self.runs.change.gold, self._own_sec)
        if _all_pass(control, self.config.fail_to_pass):
            self._own_sec = control.seconds
        else:
            self._own, self.runs.bench.keeps_dependencies = self.config, False

    def strength(self, variants: Sequence[Variant]) -> Strength:
        """A variant with which no test runs says nothing of the tests. It counts only if there is no other."""
        survivors: list[Survivor] = []
        tried = void = 0
        for variant in variants:
            if survivors and tried - void >= _ENOUGH_VARIANTS:
                break  # it is the claim that none survives which needs more of them
            tried += 1
            patch = self.runs.gold_with({variant.file.path: variant.text})
            run = self._run(self._own, patch, self._own_sec)
            if not any(test in run.outcomes for test in self.config.fail_to_pass) and not run.was_stopped:
                void += 1
            elif _all_pass(run, self.config.fail_to_pass) and self._passes_guards(patch, self._reaching(variant), run):
                survivors.append(variant.as_survivor())
        return Strength(variants=tried - void or void, survivors=tuple(survivors))

    def check_no_constant_passes(self) -> None:
        """If the tests also pass when the changed functions fail, then the fix lies outside those."""
        code = next((file.syntax for file in self.runs.edited if file.syntax), None)
        for statement in constants(code, self.runs.declared(self.config, self.config.fail_to_pass)):
            if self._scores_one(statement) and not self._scores_one(None):
                raise Skip("constant_passes", f"the changed functions need only `{statement or 'do nothing'}`")

    def _scores_one(self, statement: str | None) -> bool:
        """Gives the changed functions this body, or with None one that fails."""
        files = {
            file.path: with_bodies(file, file.syntax.failing if statement is None else statement)
            for file in self.runs.edited
            if file.syntax
        }
        if (patch := self.runs.gold_with(files)) == self.runs.change.gold:
            return False
        run = self._run(self._own, patch, self._own_sec)
        return _all_pass(run, self.config.fail_to_pass) and self._passes_guards(patch, self.config.pass_to_pass, run)

    def _reaching(self, variant: Variant) -> Collection[str]:
        places = {f"{variant.file.path}:{row + 1}" for row in variant.rows}
        if not places or not any(entry.test for entry in self.widest.coverage):
            return self.config.pass_to_pass
        reaching = {entry.test for entry in self.widest.coverage if not places.isdisjoint(entry.ran)}
        return reaching.intersection(self.config.pass_to_pass)

    def _passes_guards(self, patch: bytes, guards: Collection[str], so_far: TestRun) -> bool:
        if any(so_far.outcomes.get(test, PASSED) != PASSED for test in guards):
            return False
        rest = [test for test in guards if test not in so_far.outcomes]
        return not rest or _all_pass(self._run(narrowed(self.config, rest), patch, self.widest.seconds), rest)

    def _run(self, config: TestConfig, patch: bytes, usual_sec: float) -> TestRun:
        seconds = enough_seconds(usual_sec)
        limits = {
            "test_timeout_sec": min(config.test_timeout_sec, seconds),
            "timeout_sec": min(config.timeout_sec, 2 * seconds),
        }
        return self.runs.run("variant", config.replace(probe=Probe(stops_early=True), **limits), patch)


def _all_pass(run: TestRun, tests: Collection[str]) -> bool:
    return all(run.outcomes.get(test) == PASSED for test in tests)
