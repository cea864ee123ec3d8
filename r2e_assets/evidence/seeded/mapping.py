"""Runs a suite on the unbroken tree, to learn which tests are steady and which lines each runs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from queue import SimpleQueue
from typing import NamedTuple

from r2e_assets.context import Context
from r2e_assets.context.options import SeededOptions
from r2e_assets.core.files import digest
from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Change
from r2e_assets.core.work import job_count
from r2e_assets.evidence import fair_ids
from r2e_assets.evidence.bench import AS_THE_NOP, Bench
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.evidence.setups import BROKEN, TryAnother
from r2e_assets.sandbox.environment import Start
from r2e_assets.tasks.write import warm_runner_files
from verifier.test_reward import PASSED

_START_UP_SEC = 10
_SHARE_TO_PRELOAD = 0.25  # of the test files, that import a module
_COST_OF_COVERAGE = 3  # times that of a plain run
_LEAST_GROUPS = 10  # of files, that a budget is to have room for

type Group = tuple[str, ...]  # test files that run together. With none, all do


class _Mapped(NamedTuple):
    run: TestRun
    steady: list[str]
    may_rewrite: set[str]
    seconds: float
    needs_fresh_imports: bool


def bench_of(context: Context[SeededOptions], suite: Suite) -> Bench:
    """Its runs keep what they can loaded. The mapping is their control: a test that fails that way is not used."""
    bench = Bench(context, context.environment(suite.setup.recipe, suite.item.base, Start()))
    bench.keeps_dependencies, bench.preloaded, bench.repeats_runs = True, suite.preloaded, False
    return bench


def unbroken_runs(suite: Suite, bench: Bench) -> Runs:
    return Runs(bench.context, suite.item, Change(gold=b""), bench=bench)


def fill(context: Context[SeededOptions], suite: Suite) -> None:
    """Adds the tests to a suite. A steady one passes warm with coverage, and cold as if on another day and machine."""
    options, whole = context.options, _whole_run(context, suite)
    is_quick = not whole.was_stopped and whole.seconds <= options.p2p_budget_sec
    is_whole = (is_quick and options.p2p == "covering") or (not whole.was_stopped and options.p2p == "full")
    suite.fits_the_budget = is_whole or not suite.can_narrow
    if suite.can_narrow and warm_runner_files(suite.config.runner, "loaded"):
        suite.preloaded = _commonly_imported(suite)
    is_one_run = not suite.can_narrow or (is_quick and not suite.language.has_coverage)
    groups = [()] if is_one_run else _groups(suite, options)
    rewritten, hung, spent = set(suite.config.may_rewrite), set(with_outcome(whole.outcomes, "timeout")), 0.0
    needs_fresh_imports = False
    with closing(_Mapper(context, suite, whole).in_order(groups)) as results:
        for count, (group, mapped) in enumerate(zip(groups, results, strict=True), 1):
            suite.add(group, mapped.run, _fair(suite, mapped.steady))
            rewritten |= mapped.may_rewrite
            hung.update(with_outcome(mapped.run.outcomes, "timeout"))
            needs_fresh_imports |= mapped.needs_fresh_imports
            if mapped.run.was_stopped and not mapped.steady:
                suite.unmapped_files |= frozenset(group)
            if (spent := spent + mapped.seconds) > options.map_budget_sec and whole.was_stopped and suite.tests:
                suite.unmapped_files |= frozenset(path for rest in groups[count:] for path in rest)
                break
    if not suite.tests:
        raise TryAnother(BROKEN, "no test passes twice", whole.log)
    suite.preloaded = None if needs_fresh_imports else suite.preloaded
    suite.config = suite.config.replace(may_rewrite=tuple(sorted(rewritten)), deselect=tuple(sorted(hung)))


def shared_folders(one: str, other: str) -> int:
    """Counts the folders with which both paths begin."""
    return len(posixpath.commonprefix([one.split("/")[:-1], other.split("/")[:-1]]))


def _whole_run(context: Context[SeededOptions], suite: Suite) -> TestRun:
    """It is stopped once it is plain that the whole suite is too slow to guard every task."""
    options, config = context.options, suite.config.replace(probe=Probe(elsewhere=True))
    if suite.can_narrow and options.p2p != "full":
        config = config.replace(timeout_sec=2 * options.p2p_budget_sec + _START_UP_SEC)
    with bench_of(context, suite) as bench:
        settled, whole = unbroken_runs(suite, bench).settled(AS_THE_NOP, config)
    if not whole.was_stopped and PASSED not in whole.outcomes.values():
        raise TryAnother(BROKEN, "no test passes", whole.log)
    suite.config = suite.config.replace(may_rewrite=settled.may_rewrite)
    return whole


def _groups(suite: Suite, options: SeededOptions) -> list[Group]:
    """Takes a folder at a time, in the seed's order, and first those that are nearest to `file_glob`."""
    by_unit, wanted = defaultdict(list), re.split(r"[*?\[]", options.file_glob)[0]
    for path in suite.files:
        by_unit[suite.language.test_ids.run_with(path)].append(path)

    def place(group: Group) -> tuple[int, str]:
        return -shared_folders(group[0], wanted), digest(options.seed, posixpath.dirname(group[0]))

    return sorted(map(tuple, by_unit.values()), key=place)


def _commonly_imported(suite: Suite) -> tuple[str, ...]:
    layout = layout_of(suite.tree)
    uses = Counter(each for path in suite.files for each in layout.imports_of(path))
    names = ((path, (path, path.partition("/")[2])) for path in layout.shipped)  # it may be below src/
    return tuple(path for path, own in names if max(map(uses.__getitem__, own)) > _SHARE_TO_PRELOAD * len(suite.files))


@dataclass(frozen=True)
class _Mapper:
    context: Context[SeededOptions]
    suite: Suite
    whole: TestRun

    def in_order(self, groups: Sequence[Group]) -> Generator[_Mapped]:
        """Works only a little ahead of the caller, since coverage is large and the caller may stop."""
        jobs, idle = job_count(self.context.plan.settings.jobs), SimpleQueue[Bench]()

        def on_an_idle_bench(group: Group) -> _Mapped:
            bench = idle.get()
            try:
                return self._mapped(unbroken_runs(self.suite, bench), group)
            finally:
                idle.put(bench)

        with ThreadPoolExecutor(jobs) as pool, ExitStack() as benches:
            for _ in range(jobs):
                idle.put(benches.enter_context(bench_of(self.context, self.suite)))
            try:
                yield from pool.map(on_an_idle_bench, groups, buffersize=2 * jobs)
            finally:
                pool.shutdown(cancel_futures=True)

    def _mapped(self, runs: Runs, group: Group) -> _Mapped:
        config, cold = self.suite.config.replace(targets=group), self.whole
        if cold.was_stopped and group:
            seconds = min(config.timeout_sec, self.context.options.map_budget_sec // _LEAST_GROUPS + _START_UP_SEC)
            config, cold = runs.settled(AS_THE_NOP, config.replace(timeout_sec=seconds, probe=Probe(elsewhere=True)))
            if PASSED not in cold.outcomes.values():
                return _Mapped(cold, [], set(), cold.seconds, needs_fresh_imports=False)
            config = config.replace(timeout_sec=seconds if cold.was_stopped else _COST_OF_COVERAGE * seconds)
        config = config.replace(probe=Probe(coverage=True, lines=dict.fromkeys(layout_of(self.suite.tree).shipped, ())))
        config, run = runs.settled("coverage", config)
        steady, needs_fresh_imports = _passed_in(run, cold), False
        if self.suite.preloaded is not None and not run.was_stopped and len(steady) < _passes_of(cold, group):
            fresh = _with_fresh_imports(runs, config)
            steady_when_fresh = _passed_in(fresh, cold)
            if needs_fresh_imports := len(steady_when_fresh) > len(steady):
                run, steady = fresh, steady_when_fresh
        return _Mapped(run, steady, set(config.may_rewrite), run.seconds + cold.seconds, needs_fresh_imports)


def _with_fresh_imports(runs: Runs, config: TestConfig) -> TestRun:
    preloaded, runs.bench.preloaded = runs.bench.preloaded, None
    try:
        return runs.run("coverage", config)
    finally:
        runs.bench.preloaded = preloaded


def _passed_in(run: TestRun, other: TestRun) -> list[str]:
    return [test for test in with_outcome(run.outcomes, PASSED) if other.outcomes.get(test) == PASSED]


def _passes_of(run: TestRun, group: Group) -> int:
    return sum(test.partition("::")[0] in group for test in with_outcome(run.outcomes, PASSED))


def _fair(suite: Suite, tests: list[str]) -> list[str]:
    """Leaves out the cases that are named after a private file, which a fix is free to rename."""
    private = [path for path in layout_of(suite.tree).shipped if path.rpartition("/")[2].startswith("_")]
    paths = {test.partition("::")[0] for test in tests} & suite.files.keys()
    text = "\n".join(suite.files[path].text.decode() for path in paths)
    unfair = fair_ids.naming_private_files(tests, private, text, suite.language.test_ids)
    return [test for test in tests if test not in unfair]
