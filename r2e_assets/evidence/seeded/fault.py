"""A fault in the unbroken tree, and the runs that show what it breaks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Probe, Splice, TestConfig, spliced
from r2e_assets.core.stage_records import Change, SourceItem, Symptom
from r2e_assets.evidence import fair_ids
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.seeded.hiding import can_be_cut
from r2e_assets.evidence.seeded.suite import Suite, Test
from r2e_assets.evidence.symptom import reproduce, seen_again
from r2e_assets.git.patches import patch_of_edits
from verifier.test_reward import FAILURES, PASSED

TOO_MUCH = "breaks_too_much"
_TIME_MARGIN = 4
_SPARE_SEC = 5

type Edits = Mapping[str, Sequence[Splice]]  # by path, on the unbroken text


class Damage(NamedTuple):
    ids: list[str]  # those that fail
    tests: list[Test]  # and the tests that they are cases of
    log: str


@dataclass(frozen=True)
class Fault(Runs):
    """Its runs start from the broken tree, as those of a real change start from its base. The image is unbroken."""

    suite: Suite = field(kw_only=True)
    source: Mapping[str, bytes] = field(kw_only=True)  # the unbroken files
    edits: Edits = field(kw_only=True)

    @classmethod
    def of(cls, bench: Bench, suite: Suite, item: SourceItem, source: Mapping[str, bytes], edits: Edits) -> Self:
        broken = {path: spliced(source[path], own) for path, own in edits.items()}
        gold = patch_of_edits(bench.context.home, broken, {path: source[path] for path in edits}, suite.tree.modes)
        return cls(bench.context, item, Change(gold=gold), bench=bench, suite=suite, source=source, edits=edits)

    def with_other(self, edits: Edits) -> Self:
        return self.of(self.bench, self.suite, self.item, self.source, edits)

    def run(
        self, phase: str, config: TestConfig, patch: bytes = b"", more: Mapping[str, bytes] | None = None
    ) -> TestRun:
        """A run with the fix is one on the unbroken tree, which the cache may have from a sibling."""
        gold = self.change.gold
        patch = patch.removeprefix(gold) if patch.startswith(gold) else self._breaking + patch
        return super().run(phase, config, patch, more)

    def tried(self, tests: Sequence[Test], most_failures: int) -> TestRun:
        """Runs these tests on the broken tree, for no longer than they could need."""
        config, knows_each_test = self.suite.running(tests), self.suite.knows_each_test
        seconds = (
            math.ceil(_TIME_MARGIN * sum(each.seconds for each in tests) + 2 * self.suite.start_up_sec) + _SPARE_SEC
        )
        longest = max(each.seconds / len(each.ids) for each in tests)
        slowest = math.ceil(_TIME_MARGIN * longest) if knows_each_test else seconds
        limits = {
            "timeout_sec": min(config.timeout_sec, seconds),
            "test_timeout_sec": min(config.test_timeout_sec, max(slowest, 1)),
        }
        return self.run("fault", config.replace(probe=Probe(most_failures=most_failures), **limits))

    def damage(self, reaching: Sequence[Test], most: int) -> Damage:
        """Raises Skip unless some of the tests fail, at most `most` of them, and all the others still run."""
        if not reaching:
            raise Skip("no_fail_to_pass", "no test runs it")
        run = self.tried(reaching, most + 1)
        if run.was_stopped or "timeout" in run.outcomes.values():
            raise Skip("fault_hangs")
        expected = [each for test in reaching for each in test.ids]
        failed = with_outcome(run.outcomes, *FAILURES)
        ids = sorted(set(failed).intersection(expected) - fair_ids.groups_among(failed))
        tests = self.suite.owners(ids)
        if not any(each in run.outcomes for each in expected):
            raise Skip("does_not_build", log=run.log)
        if len(tests) > most:
            raise Skip(TOO_MUCH, f"over {most} tests fail")
        if any(run.outcomes.get(each) not in (PASSED, *FAILURES) for each in expected):
            raise Skip(TOO_MUCH, "it keeps other tests from running")
        if not ids:
            raise Skip("no_fail_to_pass", "no test notices it")
        tests = [test for test in tests if not self.suite.language.test_ids.is_an_example(test.ids[0])]
        if not tests or not all(
            each.file and each.declared and can_be_cut(each.file.text, each.declared) for each in tests
        ):
            raise Skip("test_cannot_be_hidden", "a test that fails is inherited, generated, or an example in the docs")
        return Damage(ids, tests, run.log)

    def reproduction(self, damage: Damage, tests: Sequence[Test]) -> Symptom | None:
        """Returns one that is made from these tests of one file."""
        hidden = [test.as_hidden(damage.ids) for test in tests]
        config = self.suite.with_inline(tests[0], self.suite.config.replace(fail_to_pass=tuple(damage.ids)))
        before = TestRun(outcomes={}, log=damage.log)
        after = TestRun(outcomes={each: PASSED for test in tests for each in test.ids})
        return reproduce(self, config, hidden, before, after).reproduction

    def seen_again(self, test: Test, symptom: Symptom) -> Symptom | None:
        """Runs the reproduction that was made from this test for another fault."""
        return seen_again(self, self.suite.with_inline(test, self.suite.config), symptom)

    def is_named_by(self, symptom: Symptom) -> bool:
        """Tells whether the failure is reported at a line that the fault changed."""
        return not set(self._places()).isdisjoint([*symptom.places[:1], *symptom.places[-1:]])

    @cached_property
    def broken(self) -> dict[str, bytes]:
        return {path: spliced(self.source[path], own) for path, own in self.edits.items()}

    @cached_property
    def stub(self) -> bytes:
        return b""

    @cached_property
    def _stubs(self) -> dict[str, str]:
        return {path: text.decode() for path, text in self.broken.items()}

    @cached_property
    def _sides(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        return self.broken, {path: self.source[path] for path in self.edits}

    @cached_property
    def _breaking(self) -> bytes:
        return patch_of_edits(self.context.home, self.source, self.broken, self.suite.tree.modes)

    def _places(self) -> Iterator[str]:
        for path, edits in self.edits.items():
            for edit in (each for each in edits if each.text):
                above = spliced(self.source[path][: edit.start], (each for each in edits if each.end <= edit.start))
                first = above.count(b"\n") + 1
                yield from (f"{path}:{first + more}" for more in range(edit.text.rstrip().count("\n") + 1))
