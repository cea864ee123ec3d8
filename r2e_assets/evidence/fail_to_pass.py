"""Makes the runs that find a real change's graded tests. The first are one before the fix, and two after it."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from r2e_assets.core.errors import Inconclusive, Skip
from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Change, HistoryItem, Symptom
from r2e_assets.evidence import fair_ids, outcomes, own_reasons
from r2e_assets.evidence.decoys import with_decoys
from r2e_assets.evidence.guard import Guard, check_none_broken
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.outcomes import SKIPPED, TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.setups import BROKEN, TryAnother
from r2e_assets.evidence.symptom.showing import show
from r2e_assets.git.patches import added_lines, is_changelog
from r2e_assets.languages import ids_of, is_code, language_of
from r2e_assets.languages.test_ids import TestIds
from r2e_assets.tasks.trial import enough_seconds
from verifier.patch import Patch
from verifier.runners import EXIT_CODE
from verifier.test_reward import FAILURES, PASSED

_NO_EVIDENCE = "no_fail_to_pass"


@dataclass
class Search:
    runs: Runs
    item: HistoryItem
    config: TestConfig  # it gains what is found, step by step
    left_out: dict[str, str] = field(default_factory=dict)  # from a test's id to the reason
    symptoms: tuple[Symptom, ...] = ()

    def run(self, guard_budget_sec: int, lines: dict[str, tuple[int, ...]]) -> TestRun:
        """Returns a run of every graded test with the fix, in which `lines` may be traced.

        With no budget, the regression guard stays within the settings' targets.
        """
        self.config, before = self.runs.settled("before", self.config)
        self._check_something_fails(before)
        self.config, after = self.runs.with_the_fix(self.config)
        _check_it_ran(after)
        if self.config.deselect:
            before = self.runs.run("before", self.config)
        self._check_something_is_fixed(before, after)
        self._leave_out_unstable(after)
        self._check_nothing_is_broken(before, after)
        with self._impatient_if_slow(before, after):
            self._choose_graded(before, after)
            if not language_of(self.config.runner).test_syntax:
                return after  # nothing is known of the tests but their outcomes
            self._show_what_is_graded(before, after)
            graded = self.runs.declared(self.config, self.config.fail_to_pass)
            self.config = with_decoys(self.runs, self.config, before, after, graded)
        if not (guard_budget_sec and self.config.targets and self._has_other_tests()):
            return after
        self.config, unstable, widest = Guard(self.runs, self.config, after, guard_budget_sec, lines).widened()
        self.left_out |= unstable
        guards = set(self.config.pass_to_pass)
        self.config = self.config.replace(pass_to_pass=tuple(sorted(guards - self._leave_out_unfair(guards))))
        return widest

    @property
    def _ids(self) -> TestIds:
        return ids_of(self.config.runner)

    @contextmanager
    def _impatient_if_slow(self, before: TestRun, after: TestRun) -> Iterator[None]:
        """Where the fault is a hang, every variant and twin of its test would hang for the whole time-out."""
        usual, enough = self.config.test_timeout_sec, enough_seconds(after.seconds)
        if before.seconds > enough and self._ids.can_leave_out:
            self.config = self.config.replace(test_timeout_sec=min(usual, enough))
        yield
        self.config = self.config.replace(test_timeout_sec=usual)

    def _has_other_tests(self) -> bool:
        """Tells whether the whole suite is more than the targets."""
        layout, targets = layout_of(self.runs.head), self.config.targets
        return any(path not in targets for path in layout.test_files)

    def _choose_graded(self, before: TestRun, after: TestRun) -> None:
        passing, fixed = outcomes.split(before.outcomes, after.outcomes, self.left_out)
        if not fixed:
            raise Skip("unstable_tests", ", ".join(list(self.left_out)[:5]))
        self._leave_out(fair_ids.made_by_the_fix(fixed, before, self._ids), "only this fix has it")
        self._leave_out_unfair(passing)
        fixed = _some(fixed - self.left_out.keys(), "the tests' ids depend on the fix or on the date")
        if fixed - before.outcomes.keys():
            baseline = self.runs.baseline(self.config).outcomes
            fixed = (fixed - outcomes.hidden_by_a_load_error(baseline, before.outcomes)) or self._edited(fixed)
        fixed = _some(fixed - own_reasons.passing_with_a_stub(self.runs, self.config, fixed), "a stub passes the tests")
        self._leave_out(own_reasons.passing_alone(self.runs, self.config, fixed, before), "it fails only beside others")
        fixed = _some(fixed - self.left_out.keys(), "each test passes without the fix when it runs alone")
        fixed -= fair_ids.groups_among(fixed)
        if (private := own_reasons.using_private_names(self.runs, self.config, fixed)) < fixed:
            self._leave_out(private, "it uses a private name of this fix")
            fixed -= private
        guards = passing - fixed - self.left_out.keys()
        self.config = self.config.replace(fail_to_pass=tuple(sorted(fixed)), pass_to_pass=tuple(sorted(guards)))

    def _show_what_is_graded(self, before: TestRun, after: TestRun) -> None:
        item = self.item
        changelog = added_lines(Patch(self.runs.change.gold), list(filter(is_changelog, item.paths)))
        story = "\n".join([item.title, item.body, *item.texts.values(), *changelog])
        self.symptoms, untold = show(self.runs, self.config, before, after, story)
        self._leave_out(untold, "nothing states the part of the fix that it needs")
        self.config = self.config.without(untold)

    def _leave_out(self, tests: Iterable[str], reason: str) -> None:
        self.left_out |= dict.fromkeys(sorted(tests), reason)

    def _leave_out_unfair(self, tests: set[str]) -> set[str]:
        base, text = self.runs.base, b"\n".join(self.runs.change.hidden.values()).decode(errors="replace")
        free = [path for path in self.runs.source_paths if path not in base.sizes or path not in self.runs.head.sizes]
        free += [path for path in base.paths if is_code(path) and posixpath.basename(path).startswith("_")]
        self._leave_out(fair_ids.naming_private_files(tests, free, text, self._ids), "its id names a private file")
        self._leave_out(fair_ids.holding_the_date(tests, datetime.now(UTC).date(), text), "its id holds the date")
        return tests.intersection(self.left_out)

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

    def _leave_out_unstable(self, first: TestRun) -> None:
        """Runs the fix again, as if on another day and machine. What proves flaky is marked for the repository."""
        unstable = dict.fromkeys(self.config.deselect, "breaks the tests after it")
        unstable |= dict.fromkeys(with_outcome(first.outcomes, "timeout"), "timeout")
        self.config = self.config.replace(deselect=tuple(unstable))
        second = self.runs.run("after", self.config.replace(probe=Probe(elsewhere=True)), self.runs.change.gold)
        unstable |= outcomes.differing(first.outcomes, second.outcomes, ignored=unstable)
        flaky = outcomes.flaky_among(unstable)
        if self.config.runner != EXIT_CODE:  # its one test is the whole command
            self.runs.mark_flaky(flaky)
        other_cases = outcomes.cases_of(flaky, first.outcomes.keys() - unstable.keys(), self._ids)
        self.left_out |= unstable | dict.fromkeys(other_cases, "another case is unstable")

    def _check_nothing_is_broken(self, before: TestRun, after: TestRun) -> None:
        passed = set(with_outcome(before.outcomes, PASSED)) - self.left_out.keys()
        if suspects := outcomes.broken(passed, after.outcomes):
            check_none_broken(self.runs, self.config, suspects, lambda: self.runs.run("before", self.config))

    def _edited(self, old_tests: set[str]) -> set[str]:
        """With no new test, the evidence is those of the old ones that the change edits."""
        edited = outcomes.edited_in(self._test_diff(context_lines=0), old_tests, self._ids)
        if not edited and self._ids.names_are_in_source:
            raise Skip(_NO_EVIDENCE, "the tests are old ones, and fail only for want of a name that a stub would give")
        return edited or old_tests

    def _touches(self, tests: list[str]) -> bool:
        return bool(tests) and outcomes.named_in(self._test_diff(context_lines=3), tests, self._ids)

    def _test_diff(self, context_lines: int) -> str:
        item, mirror = self.item, self.runs.base.mirror
        diff = mirror.text("diff-tree", "-p", f"-U{context_lines}", item.base, item.head, "--", *self.config.hidden)
        return "\n+".join([diff, *written_lines(item, self.runs.change)])


def written_lines(item: HistoryItem, change: Change) -> list[str]:
    """Returns the lines of the hidden files that were written for the task, and are no part of the real change."""
    texts = (content.decode(errors="replace") for path, content in change.hidden.items() if path not in item.paths)
    return [line for text in texts for line in text.splitlines()]


def _some(tests: set[str], why_none: str) -> set[str]:
    if not tests:
        raise Skip(_NO_EVIDENCE, why_none)
    return tests


def _check_it_ran(after: TestRun) -> None:
    if after.was_stopped:
        raise Inconclusive("tests_hit_limit", after.log.strip().rpartition("\n")[2], after.log)
    if PASSED not in after.outcomes.values():
        raise TryAnother(BROKEN, "no test passes with the fix", after.log)
