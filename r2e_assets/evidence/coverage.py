"""The coverage map: which tests run which code, and how long they take.

A test file is mapped when a change first needs it. The commits of one environment and quarter then share the result.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence

from r2e_assets.core import cache
from r2e_assets.core.files import digest
from r2e_assets.core.records import Probe, Record, TestConfig
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.runs import Runs
from r2e_assets.languages import ids_of
from r2e_assets.tasks.write import verifier_version
from verifier.test_reward import PASSED

_MAPPING_BUDGETS = 6  # how many times the guard's own time may go into mapping, for one change
_LEAST_SEC = 0.05


class Reach(Record):
    """One test function, or a whole file where the runner tells no more."""

    file: str
    function: str = ""
    seconds: float
    ran: frozenset[str] = frozenset()  # places, as PATH:PLACE


class _MappedFile(Record):
    seconds: float
    reaches: list[Reach]


def mapped(runs: Runs, config: TestConfig, budget_sec: float, start_up_sec: float) -> list[Reach]:
    """Returns the map of the test files that are nearest to the change, nearest first."""
    layout, reaches, spent = layout_of(runs.head), [], 0.0
    others = [path for path in layout.test_files if path not in config.targets]
    imports = {path: layout.imports_of(path) for path in others}
    for path in sorted(others, key=lambda path: distance(path, imports[path], runs.source_paths)):
        if spent > _MAPPING_BUDGETS * budget_sec:
            break
        file = _mapped_file(runs, config, path, budget_sec, start_up_sec)
        reaches += file.reaches
        spent += file.seconds
    return reaches


def distance(test_file: str, imports: Collection[str], changed: Sequence[str]) -> tuple[bool, bool, int]:
    """Goes by the file's name, then by its imports, then by the folders that it shares with a changed file."""
    stems = [posixpath.basename(path).partition(".")[0].strip("_") for path in changed]
    folders = set(test_file.split("/")[:-1])
    shared = max((len(folders.intersection(path.split("/"))) for path in changed), default=0)
    is_namesake = any(stem and stem in posixpath.basename(test_file) for stem in stems)
    return not is_namesake, not any(path in imports or path.partition("/")[2] in imports for path in changed), -shared


def chosen(reaches: Sequence[Reach], changed: Collection[str], budget_sec: float) -> list[Reach]:
    """Takes first the tests that run a place of the changed files which none before them ran.

    Then come the others that run those files, and then the rest, since a constant is used without any call.
    """
    places = [{place for place in reach.ran if place.rpartition(":")[0] in changed} for reach in reaches]
    taken: set[int] = set()
    seen: set[str] = set()
    for is_wanted in (lambda own: bool(own - seen), bool, lambda own: True):
        for at, reach in enumerate(reaches):
            if at not in taken and reach.seconds <= budget_sec and is_wanted(places[at]):
                taken.add(at)
                seen.update(places[at])
                budget_sec -= reach.seconds
    return [reaches[at] for at in sorted(taken)]


def _mapped_file(runs: Runs, config: TestConfig, path: str, budget_sec: float, start_up_sec: float) -> _MappedFile:
    bench, date = runs.bench, runs.item.date
    environment = (bench.context.sandbox.name, bench.environment.dependencies_key, verifier_version(config))
    key = digest(bench.context.plan.source.name, environment, date.year, (date.month - 1) // 3, path, budget_sec)
    stored = bench.context.home.cached("runs", f"coverage/{key}.gz")
    with bench.context.home.lock("coverage", key):
        if not (file := cache.load(stored, _MappedFile)):
            limits = {
                "timeout_sec": round(start_up_sec + 3 * budget_sec),
                "test_timeout_sec": round(budget_sec / 2) or 1,
            }
            alone = config.without_twins().replace(targets=(path,), probe=Probe(coverage=True), **limits)
            cache.store(stored, file := _measured(runs, alone, start_up_sec))
    return file


def _measured(runs: Runs, config: TestConfig, start_up_sec: float) -> _MappedFile:
    (path,), run = config.targets, runs.run("coverage", config, runs.change.gold)
    by_function = defaultdict(list)
    for entry in run.coverage:
        by_function[ids_of(config.runner).function(entry.test).partition("::")[2]].append(entry)
    if set(by_function) <= {""}:
        ran = frozenset(place for entry in run.coverage for place in entry.ran)
        whole = Reach(file=path, seconds=max(run.seconds - start_up_sec, _LEAST_SEC), ran=ran)
        return _MappedFile(seconds=run.seconds, reaches=[whole] if PASSED in run.outcomes.values() else [])
    reaches = [
        Reach(
            file=path,
            function=function,
            seconds=sum(entry.seconds for entry in entries),
            ran=frozenset(place for entry in entries for place in entry.ran),
        )
        for function, entries in by_function.items()
    ]
    return _MappedFile(seconds=run.seconds, reaches=reaches)
