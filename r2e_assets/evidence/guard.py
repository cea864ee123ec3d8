"""Widens a task's regression guard beyond the test files that its change touches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from r2e_assets.core import cache
from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.evidence import coverage, outcomes
from r2e_assets.evidence.bench import AS_THE_NOP
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.languages import ids_of
from verifier.test_reward import PASSED

_REPEATS = 3  # a test with a race can follow the fix by chance, once or twice


class Widened(NamedTuple):
    config: TestConfig
    left_out: dict[str, str]  # from a test's id to the reason
    after: TestRun  # of all its tests, with the fix


@dataclass(frozen=True)
class Guard:
    runs: Runs
    config: TestConfig  # with the graded tests of the touched files
    touched: TestRun  # of those files, with the fix
    budget_sec: int
    lines: dict[str, tuple[int, ...]]  # the run with the fix is to tell which tests reach these

    def widened(self) -> Widened:
        """Returns the widest guard that fits."""
        graded = (*self.config.fail_to_pass, *self.config.pass_to_pass)
        for candidate, seconds in self._candidates():
            capped = candidate.replace(
                timeout_sec=math.ceil(self.touched.seconds + seconds), probe=Probe(elsewhere=True, lines=self.lines)
            )
            wide, after = self.runs.with_the_fix(capped)
            if after.was_stopped and not candidate.targets:
                cache.store(self._too_slow_mark, True)
            if not after.was_stopped and all(after.outcomes.get(test) == PASSED for test in graded):
                return self._with_guards(wide.replace(timeout_sec=candidate.timeout_sec, probe=None), after)
        return Widened(self.config, {}, self.touched)

    def _candidates(self) -> Iterator[tuple[TestConfig, float]]:
        """Yields settings with the time that they may take. The map's times are estimates, so they get more."""
        if not cache.load(self._too_slow_mark, bool):
            yield self.config.replace(targets=()), self.budget_sec
        start_up_sec = min(self.touched.seconds, self.budget_sec)
        reaches = coverage.mapped(self.runs, self.config, self.budget_sec, start_up_sec)
        for share in (1, 0.4, 0.1):
            if taken := coverage.chosen(reaches, self.runs.source_paths, share * self.budget_sec):
                files = dict.fromkeys(reach.file for reach in taken)
                only = {file: tuple(each.function for each in taken if each.file == file) for file in files}
                only = {file: names for file, names in only.items() if all(names)}
                yield self.config.replace(targets=(*self.config.targets, *files), only=only), 1.5 * self.budget_sec

    def _with_guards(self, wide: TestConfig, after: TestRun) -> Widened:
        """A guard passes on the base here and now, and with the fix on another day and machine."""
        ids, known = ids_of(wide.runner), {*self.touched.outcomes, *self.config.deselect}
        wide, unchanged = self.runs.settled(AS_THE_NOP, wide)
        passed_before = set(with_outcome(unchanged.outcomes, PASSED)) - known
        if not passed_before.issuperset(set(with_outcome(after.outcomes, PASSED)) - known):
            # Without the fix, the hidden tests may keep others from loading.
            passed_before = set(with_outcome(self.runs.baseline(wide).outcomes, PASSED)) - known
        unstable = dict.fromkeys(set(wide.deselect) - known, "breaks the tests after it")
        if suspects := outcomes.broken(passed_before, after.outcomes):
            unstable |= self._unless_the_fix_broke_them(wide, suspects)
        guards = passed_before.intersection(with_outcome(after.outcomes, PASSED))
        guards -= set(outcomes.cases_of(unstable, guards, ids))
        config = wide.replace(pass_to_pass=tuple(sorted({*wide.pass_to_pass, *guards})))
        return Widened(config, dict(sorted(unstable.items())), after)

    def _unless_the_fix_broke_them(self, wide: TestConfig, suspects: list[str]) -> dict[str, str]:
        """Returns them as flaky, or raises Skip."""
        files = tuple(sorted({test.partition("::")[0] for test in suspects}))
        again = wide.replace(targets=files) if all(path in self.runs.base.sizes for path in files) else wide
        check_none_broken(self.runs, again, suspects, lambda: self.runs.baseline(again))
        flaky = dict.fromkeys(suspects, "passed, then failed")
        self.runs.mark_flaky(flaky)
        return flaky

    @property
    def _too_slow_mark(self) -> Path:
        """Is there once the whole suite has not fitted. Commits of that environment and quarter do not try again."""
        bench, date = self.runs.bench, self.runs.item.date
        quarter = (date.year, (date.month - 1) // 3)
        key = digest(bench.context.plan.source.name, bench.environment.dependencies_key, quarter, self.budget_sec)
        return bench.context.home.cached("runs", f"slow-suites/{key}")


def check_none_broken(runs: Runs, config: TestConfig, suspects: list[str], run_before: Callable[[], TestRun]) -> None:
    """Raises Skip if one of them fails with the fix and passes without it, each time. That is a regression."""
    for _ in range(_REPEATS):
        after = runs.run("after", config, runs.change.gold)
        failing = outcomes.broken(suspects, after.outcomes)
        before = run_before().outcomes if failing else {}
        if not (suspects := [test for test in failing if before.get(test) == PASSED]):
            return
    raise Skip("gold_breaks_tests", ", ".join(sorted(suspects)[:5]), after.log)
