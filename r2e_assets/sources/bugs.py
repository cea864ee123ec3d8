"""The candidates of repo_mutate, in an order that the seed decides. A higher limit only adds to them."""

import heapq
import itertools
import random
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.sources.operator_bugs import Bug, bugs_in
from r2e_assets.sources.routines import Routine, routines_in
from r2e_assets.sources.undone_fixes import UNDO_FIX, undone_fixes

OPERATORS, COMBINE = "operators", "combine"
STRATEGIES = (OPERATORS, UNDO_FIX, COMBINE)
_OPERATOR_BUGS_FOR_AN_UNDO = 8
_PART_COUNTS = (2, 2, 2, 2, 2, 3, 3, 3, 4, 5)
_LEAST_POOL, _SPARES = 5, 3  # most of a pool's bugs are not proved, so it has so many for each that is wanted
_USUAL_REACH = 20  # cases


class BugItem(SourceItem):
    """One bug, or the first `count` of several in one file that are proved and lie in different functions."""

    bugs: tuple[Bug, ...]
    count: int = 1
    earlier: tuple[Bug, ...] = ()  # the candidates before it in its function, of which it may be a duplicate


def candidates(
    suite: Suite, source: Mapping[str, bytes], strategies: Collection[str], seed: int, most_sec: float
) -> Iterator[BugItem]:
    """A line is left alone if the tests that run it take over `most_sec`."""
    routines, rng = routines_in(source), random.Random(seed)
    undone = undone_fixes(suite.tree, source, routines) if UNDO_FIX in strategies else iter(())
    made = _spread(suite, routines, seed, most_sec) if {OPERATORS, COMBINE} & set(strategies) else iter(())
    by_function: defaultdict[tuple[str, ...], list[Bug]] = defaultdict(list)
    by_file: defaultdict[str, list[Bug]] = defaultdict(list)
    keys: set[str] = set()
    for bug in _mixed(made, undone):
        if bug.key in keys:  # two functions of one file can have one name, as a getter and its setter do
            continue
        keys.add(bug.key)
        if bug.strategy == UNDO_FIX or OPERATORS in strategies:
            yield _item(suite, bug.key, bug.strategy, [bug], earlier=tuple(by_function[bug.functions]))
        by_function[bug.functions].append(bug)
        if bug.strategy != UNDO_FIX and COMBINE in strategies:
            (path,) = bug.edits
            by_file[path].append(bug)
            if len(pool := by_file[path]) >= _LEAST_POOL and len({each.functions for each in pool}) > 1:
                count = rng.choice(_PART_COUNTS)
                drawn = rng.sample(pool, min(len(pool), _SPARES * (count + 1)))
                yield _item(suite, digest(COMBINE, seed, bug.key)[:12], COMBINE, drawn, count=count)


def _item(
    suite: Suite, key: str, strategy: str, bugs: Sequence[Bug], count: int = 1, earlier: tuple[Bug, ...] = ()
) -> BugItem:
    """The view `strategy_yields` reads the strategy from the title."""
    place = ", ".join(bugs[0].functions if count == 1 else bugs[0].edits)
    head = suite.item.model_dump(include={"base", "head", "date"})
    return BugItem(**head, key=key, title=f"{strategy}: {place}", bugs=tuple(bugs), count=count, earlier=earlier)


def _mixed(made: Iterator[Bug], undone: Iterator[Bug]) -> Iterator[Bug]:
    while turn := [*itertools.islice(made, _OPERATOR_BUGS_FOR_AN_UNDO), *itertools.islice(undone, 1)]:
        yield from turn


def _spread(suite: Suite, routines: Sequence[Routine], seed: int, most_sec: float) -> Iterator[Bug]:
    """Takes the functions in turns, by their numbers of lines. Lines that many tests run wait longer for theirs."""
    rows = [_rows_to_change(suite, routine, most_sec) for routine in routines]
    waiting = []
    for at, routine in enumerate(routines):
        offset = random.Random(digest(seed, routine.path, routine.name)).random()
        for crowd, count in Counter(_crowd(suite, routine.path, [row]) for row in rows[at]).items():
            waiting.append(((crowd - 1 + offset) * crowd / count, at, crowd, crowd * crowd / count))
    heapq.heapify(waiting)

    @cache
    def by_crowd(at: int) -> defaultdict[int, deque[Bug]]:
        found: defaultdict[int, deque[Bug]] = defaultdict(deque)
        for bug in bugs_in(routines[at], rows[at], seed):
            found[_crowd(suite, routines[at].path, bug.rows[routines[at].path])].append(bug)
        return found

    while waiting:
        turn, at, crowd, step = heapq.heappop(waiting)
        if bugs := by_crowd(at)[crowd]:
            yield bugs.popleft()
            heapq.heappush(waiting, (turn + step, at, crowd, step))


def _rows_to_change(suite: Suite, routine: Routine, most_sec: float) -> list[int]:
    reach = {row: bits for row in routine.own_rows if (bits := suite.reaching(routine.path, [row]))}
    quick = (row for row, bits in reach.items() if suite.seconds(bits) <= most_sec or not suite.knows_each_test)
    return [row for row in quick if row in routine.rows_of_code]


def _crowd(suite: Suite, path: str, rows: Iterable[int] | None) -> int:
    """Grows by one each time that the number of cases which run the lines doubles."""
    return (1 + suite.cases(suite.reaching(path, rows)) // _USUAL_REACH).bit_length()
