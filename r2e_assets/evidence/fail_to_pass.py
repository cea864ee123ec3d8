"""Makes the runs that find a real change's fail-to-pass tests: one before the fix, and two after it."""

from dataclasses import dataclass

from r2e_assets.core.errors import Inconclusive, Skip
from r2e_assets.core.records import TestConfig
from r2e_assets.core.stage_records import Change, HistoryItem
from r2e_assets.evidence import outcomes
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.outcomes import SKIPPED, TestRun, with_outcome
from r2e_assets.evidence.setups import BROKEN, TryAnother
from r2e_assets.languages import ids_of, is_test
from r2e_assets.languages.test_ids import TestIds
from r2e_assets.warehouse.ledger import mark_flaky
from verifier.runners import EXIT_CODE
from verifier.test_reward import FAILURES, PASSED

_KILLED = -9
_NO_EVIDENCE = "no_fail_to_pass"


@dataclass
class Search:
    bench: Bench
    item: HistoryItem
    change: Change
    config: TestConfig  # it gains the tests to leave out as they are found

    def run(self) -> tuple[TestConfig, dict[str, str]]:
        """Returns the task's test settings, and the tests that were left out, each with the reason."""
        before = self._run("before")
        self._check_something_fails(before)
        first = self._run("after", self.change.gold)
        _check_it_ran(first)
        first = self._without_breaking_tests(first)
        if self.config.deselect:
            before = self._run("before")
        self._check_something_is_fixed(before, first)
        unstable = self._find_unstable(first)
        passing, fixed = outcomes.split(before.outcomes, first.outcomes, unstable)
        if not fixed:
            raise Skip("unstable_tests", ", ".join(list(unstable)[:5]))
        if fixed - before.outcomes.keys():
            fixed = (fixed - self._old_tests_that_passed(before)) or self._edited(fixed)
        graded = {"fail_to_pass": tuple(sorted(fixed)), "pass_to_pass": tuple(sorted(passing - fixed))}
        return self.config.replace(**graded), unstable

    @property
    def _ids(self) -> TestIds:
        return ids_of(self.config.runner)

    def _run(self, phase: str, patch: bytes = b"", config: TestConfig | None = None) -> TestRun:
        config = config or self.config
        hidden = {path: content for path, content in self.change.hidden.items() if path in config.hidden}
        return self.bench.run_tests(self.item, phase, config, hidden, patch)

    def _check_something_fails(self, before: TestRun) -> None:
        if not outcomes.all_pass(before):
            return
        if self._touches(with_outcome(before.outcomes, SKIPPED)):
            raise TryAnother(_NO_EVIDENCE, "the change's tests are skipped", before.log)
        raise Skip(_NO_EVIDENCE, "the tests pass without the fix")

    def _check_something_is_fixed(self, before: TestRun, after: TestRun) -> None:
        if outcomes.gains_a_pass(before.outcomes, after.outcomes):
            return
        detail = "the tests that fail without the fix fail with it too"
        if "error" in after.outcomes.values():
            raise TryAnother(BROKEN, detail, after.log)
        # Another environment is worth a try only if what does not pass is the change's own tests.
        if not self._ids.names_are_in_source or self._touches(with_outcome(after.outcomes, *FAILURES, SKIPPED)):
            raise TryAnother(_NO_EVIDENCE, detail, after.log)
        raise Skip(_NO_EVIDENCE, detail, after.log)

    def _without_breaking_tests(self, run: TestRun) -> TestRun:
        """Leaves out each test that makes an error of all later ones, so that those can guard or grade."""
        while self._ids.can_leave_out:
            errors, suspects = outcomes.trailing_errors(run.outcomes, self._ids)
            if not suspects:
                break
            fewer = self.config.replace(deselect=(*self.config.deselect, *suspects))
            retry = self._run("after", self.change.gold, fewer)
            if set(errors).isdisjoint(with_outcome(retry.outcomes, PASSED)):
                break
            self.config, run = fewer, retry
        return run

    def _find_unstable(self, first: TestRun) -> dict[str, str]:
        """Runs the fix a second time, without the tests that hung. What proves flaky is marked for the repository."""
        unstable = dict.fromkeys(self.config.deselect, "breaks the tests after it")
        unstable |= dict.fromkeys(with_outcome(first.outcomes, "timeout"), "timeout")
        self.config = self.config.replace(deselect=tuple(unstable))
        second = self._run("after", self.change.gold)
        unstable |= outcomes.differing(first.outcomes, second.outcomes, ignored=unstable)
        flaky = outcomes.flaky_among(unstable)
        if self.config.runner != EXIT_CODE:  # its one test is the whole command
            context = self.bench.context
            mark_flaky(context.rows, context.task_id(self.item), flaky)
        other_cases = outcomes.cases_of(flaky, first.outcomes.keys() - unstable.keys(), self._ids)
        return unstable | dict.fromkeys(other_cases, "another case is unstable")

    def _old_tests_that_passed(self, before: TestRun) -> set[str]:
        """Runs the base's own versions of the test files, since the new ones did not all load."""
        config, base = self.config, self.bench.context.tree(self.item.base)
        targets = tuple(path for path in config.targets if path in base.sizes or path not in config.hidden)
        if config.targets and not targets:
            return set()
        settings = {path: mode for path, mode in config.hidden.items() if not is_test(path)}
        inline: dict[str, str] | None = None if config.inline is None else {}
        baseline = self._run("baseline", config=config.replace(targets=targets, hidden=settings, inline=inline))
        return outcomes.hidden_by_a_load_error(baseline.outcomes, before.outcomes)

    def _edited(self, old_tests: set[str]) -> set[str]:
        """With no new test, the evidence is those of the old ones that the change edits."""
        edited = outcomes.edited_in(self._test_diff(context_lines=0), old_tests, self._ids)
        if not edited and self._ids.names_are_in_source:
            raise Skip(_NO_EVIDENCE, "the tests are old ones, and fail only for want of a name that a stub would give")
        return edited or old_tests

    def _touches(self, tests: list[str]) -> bool:
        return bool(tests) and outcomes.named_in(self._test_diff(context_lines=3), tests, self._ids)

    def _test_diff(self, context_lines: int) -> str:
        item, mirror = self.item, self.bench.context.mirror
        diff = mirror.text("diff-tree", "-p", f"-U{context_lines}", item.base, item.head, "--", *self.config.hidden)
        return "\n+".join([diff, *written_lines(item, self.change)])


def written_lines(item: HistoryItem, change: Change) -> list[str]:
    """Returns the lines of the hidden files that were written for the task, and are no part of the real change."""
    texts = (content.decode(errors="replace") for path, content in change.hidden.items() if path not in item.paths)
    return [line for text in texts for line in text.splitlines()]


def _check_it_ran(after: TestRun) -> None:
    if after.exit_code == _KILLED:
        raise Inconclusive("tests_hit_limit", after.log.strip().rpartition("\n")[2], after.log)
    if PASSED not in after.outcomes.values():
        raise TryAnother(BROKEN, "no test passes with the fix", after.log)
