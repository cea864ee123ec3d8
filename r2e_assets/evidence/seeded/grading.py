"""Turns a fault and its damage into a task's start patch, gold patch and test settings."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from r2e_assets.context.options import SeededOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Splice, TestConfig, spliced
from r2e_assets.core.stage_records import Change
from r2e_assets.evidence.decoys import passed_unfixed, with_decoys
from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.evidence.seeded import hiding
from r2e_assets.evidence.seeded.fault import Damage, Fault
from r2e_assets.evidence.seeded.mapping import unbroken_runs
from r2e_assets.evidence.seeded.suite import Suite, Test
from r2e_assets.evidence.seeded.survey import is_a_bundle
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.git.patches import patch_of_edits, removal_of
from r2e_assets.languages import nodes
from verifier.test_reward import PASSED

MOST_GRADED = 5  # test functions. Each has twins, which are most of a task's bytes
_MOST_CHAFF, _MOST_CHAFF_BYTES = 4, 1000
_TIME_MARGIN = 2  # graders are often slower than this machine


class Graded(NamedTuple):
    change: Change
    config: TestConfig
    tests: list[HiddenTest]  # the fail-to-pass ones
    harmless: frozenset[str]  # the twins that the fault itself passes, which therefore are no decoys


class Part(NamedTuple):
    """What was seen of one of the faults that another combines."""

    failing: list[Test]
    harmless: frozenset[str]


@dataclass
class Grader:
    """Remembers each test's twins, which all faults share that fail it in the same way."""

    suite: Suite
    options: SeededOptions
    _twins: dict[object, TestConfig] = field(default_factory=dict)

    def graded(self, fault: Fault, damage: Damage, preferred: Sequence[Test], parts: Sequence[Part] = ()) -> Graded:
        """The fail-to-pass tests are the `preferred` ones and the smallest others. The rest join the guard."""
        chosen: dict[Test, TestConfig] = {}
        for test in dict.fromkeys([*preferred, *sorted(damage.tests, key=lambda test: test.size)]):
            if len(chosen) < MOST_GRADED and not any(_overlap(test, other) for other in chosen):
                own = self._with_twins(fault, damage, test)
                chosen |= {test: own} if own.decoys else {}
        if not chosen:
            raise Skip("no_decoys", "no test that fails can be given twins")
        config = _merged(self.suite.running(list(chosen)), list(chosen.values()))
        if len(chosen) > 1 and self.suite.can_narrow:
            self._check_they_pass_together(fault, config)
        harmless = (
            frozenset[str]().union(*(part.harmless for part in parts)) if parts else passed_unfixed(fault, config)
        )
        config = config.replace(decoys={test: real for test, real in config.decoys.items() if test not in harmless})
        hidden = list(dict.fromkeys([*damage.tests, *(test for part in parts for test in part.failing)]))
        change, config = _hiding(fault, [*hidden, *self._chaff(fault, hidden)], config)
        tests = [test.as_hidden(damage.ids) for test in chosen]
        return Graded(change, self._guarded(fault, config, hidden), tests, harmless)

    def _with_twins(self, fault: Fault, damage: Damage, test: Test) -> TestConfig:
        hidden = test.as_hidden(damage.ids)
        failing = set(hidden.file.with_failures(damage.log).failing_lines).intersection(
            nodes.rows(hidden.declared.node)
        )
        if (key := (test, tuple(hidden.ids), frozenset(failing))) not in self._twins:
            config = self.suite.with_inline(test, self.suite.running([test])).replace(fail_to_pass=tuple(hidden.ids))
            before, after = TestRun(outcomes={}, log=damage.log), TestRun(outcomes=dict.fromkeys(test.ids, PASSED))
            self._twins[key] = with_decoys(unbroken_runs(self.suite, fault.bench), config, before, after, [hidden])
        return self._twins[key]

    def _check_they_pass_together(self, fault: Fault, config: TestConfig) -> None:
        """A twin that fails halfway may leave behind what breaks another test."""
        run = fault.run("decoys", config, fault.change.gold)
        if any(run.outcomes.get(test) != PASSED for test in config.fail_to_pass):
            raise Skip("unstable_tests", "its tests do not pass beside each other's twins", run.log)

    def _chaff(self, fault: Fault, hidden: Sequence[Test]) -> list[Test]:
        """Returns a few more tests to take out, so that what is missing says nothing. They come back as guards."""
        rng, others = random.Random(fault.change.gold), self.suite.tests
        drawn = rng.sample(others, min(len(others) // 4, _MOST_CHAFF))
        return [
            test
            for test in drawn
            if test.file and test.declared and test.declared.end - test.declared.start <= _MOST_CHAFF_BYTES
            if test not in hidden and hiding.can_be_cut(test.file.text, test.declared)
        ]

    def _guarded(self, fault: Fault, config: TestConfig, hidden: Sequence[Test]) -> TestConfig:
        suite, options = self.suite, self.options
        targets = () if suite.fits_the_budget else tuple(sorted(self._guard_files(fault, hidden)))
        return config.replace(
            suite=suite.packed_ids(targets),
            is_seeded=True,
            first=config.only,
            targets=targets,
            only={},
            timeout_sec=_TIME_MARGIN * (config.timeout_sec + options.p2p_budget_sec),
            test_timeout_sec=_TIME_MARGIN * config.test_timeout_sec,
        )

    def _guard_files(self, fault: Fault, hidden: Sequence[Test]) -> Iterator[str]:
        """Yields those of the failing tests, and then of the tests that run the changed files, while they fit."""
        own = {path for test in hidden for path in test.targets}
        yield from own
        seconds: defaultdict[str, float] = defaultdict(float)
        for test in self.suite.tests:
            seconds["".join(test.targets)] += test.seconds
        left = float(self.options.p2p_budget_sec if self.options.p2p == "covering" else 0)
        reaching = (test for path in fault.edits for test in self.suite.among(self.suite.reaching(path)))
        for path in sorted(
            {path for test in reaching for path in test.targets} - own, key=lambda path: (seconds[path], path)
        ):
            if (left := left - seconds[path]) > 0:
                yield path


def _overlap(one: Test, other: Test) -> bool:
    a, b = one.declared, other.declared
    return bool(a and b and one.file is other.file and a.start < b.end and b.start < a.end)


def _merged(config: TestConfig, parts: Sequence[TestConfig]) -> TestConfig:
    twins: defaultdict[str, tuple[Splice, ...]] = defaultdict(tuple)
    for path, splices in (pair for part in parts for pair in part.twins.items()):
        twins[path] += splices
    return config.replace(
        twins=dict(twins),
        real_ids={test: real for part in parts for test, real in part.real_ids.items()},
        decoys={test: real for part in parts for test, real in part.decoys.items()},
        **{
            name: tuple(sorted({each for part in parts for each in getattr(part, name)}))
            for name in ("fail_to_pass", "twin_marks", "deselect", "may_rewrite")
        },
    )


def _hiding(fault: Fault, tests: Sequence[Test], config: TestConfig) -> tuple[Change, TestConfig]:
    """Returns the change whose start has the fault and lacks the tests, and settings that bring those back."""
    suite, home = fault.suite, fault.context.home
    by_path = defaultdict(list)
    for file, declared, _ in (test.as_hidden(()) for test in tests):
        by_path[file.path].append(declared)
    inline = {path: suite.inline[path] for path in by_path if path in suite.inline}
    old = {path: suite.files[path].text for path in by_path} | suite.tree.mirror.read(suite.tree.commit, inline)
    for path in inline:  # they are declared in the text of its tests alone
        names = {test.name for test in by_path[path]}
        by_path[path] = [test for test in suite.files[path].syntax.tests_in(old[path]) if test.name in names]
    cuts = {path: hiding.cuts_of_tests(old[path], declared) for path, declared in by_path.items()}
    old |= {path: fault.source[path] for path in fault.edits}
    start = {path: spliced(text, [*cuts.get(path, ()), *fault.edits.get(path, ())]) for path, text in old.items()}
    solved = {path: spliced(old[path], cuts.get(path, ())) for path in fault.edits}
    bundles = (removal_of(*pair) for pair in suite.tree.entries.items() if is_a_bundle(suite.language, pair[0]))
    change = Change(
        start=b"".join([patch_of_edits(home, old, start, suite.tree.modes), *bundles]),
        gold=patch_of_edits(home, start, solved, suite.tree.modes) if cuts.keys() & solved else fault.change.gold,
        has_siblings=True,
    )
    put_back = {path: hiding.undoing(old[path], own) for path, own in sorted(cuts.items()) if path not in inline}
    return change, config.replace(put_back=put_back, inline=None if config.inline is None else inline)
