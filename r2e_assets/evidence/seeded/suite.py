"""What is known of a repository's tests on the unbroken tree: which pass, where they are written, and what they run."""

import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

from r2e_assets.core.records import TestConfig, packed
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.change_files import declaring
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Language, Setup
from r2e_assets.languages.test_syntax import Declared


@dataclass(eq=False)
class Test:
    """One test as it is written, with its cases. One that is not `declared` was not found in any file."""

    __test__ = False

    targets: tuple[str, ...]  # a run of these files has it. With none, only a run of all does
    file: TestFile | None
    declared: Declared | None
    ids: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def size(self) -> int:
        return len(self.ids) * (self.declared.end - self.declared.start if self.declared else 0)

    def is_in(self, targets: Collection[str]) -> bool:
        """No targets stand for the whole suite."""
        return not targets or (bool(self.targets) and all(path in targets for path in self.targets))

    def as_hidden(self, ids: Collection[str]) -> HiddenTest:
        """Returns it with those of its cases that are among `ids`."""
        if not self.file or not self.declared:
            raise ValueError(f"{self.ids[0]} is in no file")
        return HiddenTest(self.file, self.declared, [each for each in self.ids if each in ids])


@dataclass
class Suite:
    """The sets of tests in the coverage map are integers, with a bit for each position in `tests`."""

    item: SourceItem  # stands for the unbroken tree in the runs that siblings share
    tree: Tree
    language: Language
    setup: Setup
    config: TestConfig  # runs all of it
    files: Mapping[str, TestFile]  # a source file that holds tests has only their text here
    can_narrow: bool  # the command is the runner's own, so a run can be of some tests alone
    fits_the_budget: bool = False  # every test can guard every task
    preloaded: tuple[str, ...] | None = None  # see WarmRunner
    unmapped_files: frozenset[str] = frozenset()  # the test files for which the budget had no room
    knows_each_test: bool = False  # the runner tells the lines and the time of single tests
    start_up_sec: float = 0  # the most that a run took beside the time which the runner gives to its tests
    tests: list[Test] = field(default_factory=list)
    _by_id: dict[str, Test] = field(default_factory=dict)
    _lines: defaultdict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    _whole_files: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    _seconds: dict[int, float] = field(default_factory=dict)
    _cases: dict[int, int] = field(default_factory=dict)
    _unmapped: int = 0  # the tests of a runner that reports no coverage

    def add(self, targets: tuple[str, ...], run: TestRun, steady: Iterable[str]) -> None:
        """Takes in a run of some files with coverage. Only the `steady` tests count."""
        first, ids = len(self.tests), self.language.test_ids
        found: dict[object, int] = {}
        bits: dict[str, int] = {}
        for test_id in (each for each in steady if each not in self._by_id):
            file, declared = self._declaring(test_id, targets)
            key = (file.path, declared.start) if file and declared else ids.function(test_id)
            if key not in found:
                found[key] = len(self.tests)
                self.tests.append(Test((file.path,) if file and self.can_narrow else targets, file, declared))
            self._by_id[test_id] = self.tests[found[key]]
            self._by_id[test_id].ids.append(test_id)
            bits[test_id] = 1 << found[key]
        bits[""] = (1 << len(self.tests)) - (1 << first)
        if not self.language.has_coverage:
            self._unmapped |= bits[""]
        for entry in run.coverage:
            self._add_places(entry.ran, bits.get(entry.test, 0))
            if entry.test in self._by_id:
                self._by_id[entry.test].seconds += entry.seconds
        self.start_up_sec = max(
            self.start_up_sec, run.seconds - sum(each.seconds for each in run.coverage if each.test)
        )
        if any(entry.test for entry in run.coverage):
            self.knows_each_test = True
        else:
            for test in self.tests[first:]:
                test.seconds = run.seconds / len(found)

    def reaching(self, path: str, rows: Iterable[int] | None = None) -> int:
        """Returns the tests that may run any of these lines, which count from 0, or with None any of the file."""
        lines, found = self._lines.get(path, {}), self._unmapped | self._whole_files.get(path, 0)
        for row in lines if rows is None else rows:
            found |= lines.get(row, 0)
        return found

    def among(self, bits: int) -> list[Test]:
        return [test for test, bit in zip(self.tests, reversed(f"{bits:b}"), strict=False) if bit == "1"]

    def seconds(self, bits: int) -> float:
        if bits not in self._seconds:
            self._seconds[bits] = sum(test.seconds for test in self.among(bits))
        return self._seconds[bits]

    def cases(self, bits: int) -> int:
        if bits not in self._cases:
            self._cases[bits] = sum(len(test.ids) for test in self.among(bits))
        return self._cases[bits]

    def bits_of(self, tests: Iterable[Test]) -> int:
        return sum(1 << self._positions[test] for test in set(tests))

    def packed_ids(self, targets: tuple[str, ...]) -> bytes:
        """Returns the ids of the tests in these files, or with none of all."""
        if not targets:
            return self._all_ids
        return packed([each for test in self.tests if test.is_in(targets) for each in test.ids])

    def owners(self, ids: Iterable[str]) -> list[Test]:
        return list(dict.fromkeys(self._by_id[each] for each in ids if each in self._by_id))

    def running(self, tests: Sequence[Test]) -> TestConfig:
        """Returns settings that run these tests, and as few others as the runner can."""
        if not all(test.targets for test in tests):
            return self.config
        names: defaultdict[str, set[str]] = defaultdict(set)
        for test in tests:
            for path in test.targets:
                names[path].update(map(self.language.test_ids.picked_by, test.ids))
        only = {path: tuple(sorted(names[path])) for path in sorted(names)}
        return self.config.replace(targets=tuple(only), only=only)

    def with_inline(self, test: Test, config: TestConfig) -> TestConfig:
        """Returns settings that hold the text of the tests in this one's file, if that is a source file."""
        path = test.file.path if test.file else ""
        return config.replace(inline={path: self.inline[path]}) if path in self.inline else config

    @cached_property
    def inline(self) -> dict[str, str]:
        """Returns the tests that are inside source files, by file."""
        is_test = layout_of(self.tree).is_test
        return {path: file.text.decode() for path, file in self.files.items() if not is_test(path)}

    @cached_property
    def _all_ids(self) -> bytes:
        return packed([each for test in self.tests for each in test.ids])

    @cached_property
    def _positions(self) -> dict[Test, int]:
        return {test: at for at, test in enumerate(self.tests)}

    def _add_places(self, places: Iterable[str], bits: int) -> None:
        for place in places if bits else ():
            path, _, where = place.rpartition(":")
            if where.isdigit():
                lines = self._lines[path]
                lines[int(where) - 1] = lines.get(int(where) - 1, 0) | bits
            else:
                self._whole_files[path] |= bits

    def _declaring(self, test_id: str, targets: tuple[str, ...]) -> tuple[TestFile | None, Declared | None]:
        """Where several files have a test of that name, the id tells by its words which one it is."""
        place, words = test_id.partition("::")[0], set(re.findall(r"\w+", test_id))
        files = [self.files[place]] if place in self.files else [self.files[path] for path in targets or self.files]
        found = [(file, each) for file in files if (each := declaring(test_id, file.path, file.tests))]
        fits = [_fit(file.path, words) for file, _ in found]
        return found[fits.index(max(fits))] if found and fits.count(max(fits)) == 1 else (None, None)


def union(sets: Iterable[int]) -> int:
    return reduce(operator.or_, sets, 0)


def _fit(path: str, words: set[str]) -> tuple[int, int]:
    own = set(re.findall(r"\w+", path))
    return len(own & words), -len(own)
