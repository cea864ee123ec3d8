"""repo_mutate: a bug that we put into the code as it stands, graded by the repository's own tests."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import Field, field_validator

from r2e_assets.context import Context
from r2e_assets.context.options import SeededOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import Strength, Symptom, WrittenProof
from r2e_assets.core.work import attempt
from r2e_assets.curation.demands import Demand
from r2e_assets.curation.report import bug_report, lost_demands, reworded
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.seeded.fault import Damage, Fault
from r2e_assets.evidence.seeded.grading import Graded, Part
from r2e_assets.evidence.seeded.ground import Ground, in_order
from r2e_assets.evidence.seeded.suite import Test, union
from r2e_assets.pipelines.base import Pipeline
from r2e_assets.sources.bugs import COMBINE, STRATEGIES, BugItem, candidates
from r2e_assets.sources.operator_bugs import Bug
from r2e_assets.sources.routines import routines_in

_MOST_TRIES = 4  # of tests to make a reproduction from


class MutateOptions(SeededOptions):
    strategies: str = Field(default=",".join(STRATEGIES), description="The ways to make a bug, joined by commas.")
    max_variants: int = Field(default=3, ge=1, description="The most wrong fixes that are graded for each bug.")

    @field_validator("strategies")
    @classmethod
    def _known(cls, value: str) -> str:
        names = sorted({name.strip() for name in value.split(",")})
        if not set(names) <= set(STRATEGIES):
            raise ValueError(f"choose among {', '.join(STRATEGIES)}")
        return ",".join(names)


class _Proven(NamedTuple):
    """What is remembered of a bug, for the combinations that it is a part of."""

    bug: Bug
    seen: Part
    shown_by: Test
    symptom: Symptom
    demands: list[Demand]
    strength: Strength | None


@dataclass
class _Prover:
    """Its memories only save time: the test runs behind them are cached, and give the same again."""

    ground: Ground
    public: set[str]  # the names that the source defines
    _fingerprints: dict[str, str] = field(default_factory=dict)  # empty for a bug that is no use
    _proven: dict[str, _Proven | None] = field(default_factory=dict)

    def prove(self, bench: Bench, item: BugItem) -> WrittenProof:
        if item.count > 1:
            return self._combined(bench, item)
        (bug,) = item.bugs
        fault, damage = self._tried(bench, item, bug)
        for other in item.earlier:
            if self._fingerprint(bench, item, other) == self._fingerprints[bug.key] and self._part(bench, item, other):
                raise Skip("duplicate", f"of {other.key}")
        proven, graded = self._alone(bug, fault, damage)
        return self._proof(fault, damage, graded, [proven], bug.strategy)

    def _alone(self, bug: Bug, fault: Fault, damage: Damage) -> tuple[_Proven, Graded]:
        try:
            shown_by, symptom = _reproduced(fault, damage)
            graded = self.ground.grader.graded(fault, damage, [shown_by])
            strength = self.ground.strength(fault, graded)
        except Skip:
            self._proven[bug.key] = None
            raise
        proven = _Proven(
            bug, Part(damage.tests, graded.harmless), shown_by, symptom, lost_demands(fault, damage), strength
        )
        self._proven[bug.key] = proven
        return proven, graded

    def _combined(self, bench: Bench, item: BugItem) -> WrittenProof:
        """Beside the tests that a part fails, only one that runs two parts can fail."""
        suite, parts = self.ground.suite, self._parts(bench, item)
        (path,) = item.bugs[0].edits
        fault = self.ground.fault(bench, item, {path: [edit for part in parts for edit in part.bug.edits[path]]})
        failing = [test for part in parts for test in part.seen.failing]
        shared = union(a & b for a, b in itertools.combinations((self._reach(part.bug) for part in parts), 2))
        damage = fault.damage(suite.among(shared | suite.bits_of(failing)), self.ground.most_failing)
        shown = []
        for part in parts:
            if not (symptom := fault.seen_again(part.shown_by, part.symptom)):
                raise Skip("no_reproduction", "one of its bugs hides another")
            shown.append(part._replace(symptom=_checked(fault, symptom)))
        preferred = [part.shown_by for part in parts if part.shown_by in damage.tests]
        graded = self.ground.grader.graded(fault, damage, preferred, [part.seen for part in parts])
        return self._proof(fault, damage, graded, shown, COMBINE)

    def _parts(self, bench: Bench, item: BugItem) -> list[_Proven]:
        """Each has a function and a reproduction of its own."""
        parts: list[_Proven] = []
        for bug in item.bugs:
            is_apart = all(_is_apart(bug, part.bug) for part in parts)
            if len(parts) < item.count and is_apart and (new := self._part(bench, item, bug)):
                failing = {test for part in (*parts, new) for test in part.seen.failing}
                is_distinct = all(part.shown_by is not new.shown_by for part in parts)
                parts += [new] if is_distinct and len(failing) <= self.ground.most_failing else []
        if len(parts) < 2:
            raise Skip("too_few_bugs", "fewer than two of those drawn are proved")
        return parts

    def _part(self, bench: Bench, item: BugItem, bug: Bug) -> _Proven | None:
        if bug.key not in self._proven and self._fingerprint(bench, item, bug):
            with suppress(Skip):
                self._alone(bug, *self._tried(bench, item, bug))
        return self._proven.get(bug.key)

    def _fingerprint(self, bench: Bench, item: BugItem, bug: Bug) -> str:
        if bug.key not in self._fingerprints:
            with suppress(Skip):
                self._tried(bench, item, bug)
        return self._fingerprints[bug.key]

    def _tried(self, bench: Bench, item: BugItem, bug: Bug) -> tuple[Fault, Damage]:
        fault = self.ground.fault(bench, item.replace(key=bug.key), bug.edits)
        try:
            damage = fault.damage(self.ground.suite.among(self._reach(bug)), self.ground.most_failing)
        except Skip:
            self._fingerprints[bug.key] = ""
            raise
        self._fingerprints[bug.key] = digest(bug.functions, damage.ids)
        return fault, damage

    def _reach(self, bug: Bug) -> int:
        return union(self.ground.suite.reaching(path, rows) for path, rows in bug.rows.items())

    def _proof(self, fault: Fault, damage: Damage, graded: Graded, parts: list[_Proven], strategy: str) -> WrittenProof:
        demands = [each for part in parts for each in part.demands]
        functions = sorted({name for part in parts for name in part.bug.functions})
        origin = {"undone_commit": parts[0].bug.origin} if parts[0].bug.origin else {}
        return self.ground.proof(
            graded, bug_report(fault, [part.symptom for part in parts], demands, self.public)
        ).replace(
            strength=_joined([part.strength for part in parts]),
            fingerprint=digest(functions, damage.ids),
            facts={
                "strategy": strategy,
                "bugs": [part.bug.strategy for part in parts],
                "functions": functions,
                **origin,
            },
        )


def _reproduced(fault: Fault, damage: Damage) -> tuple[Test, Symptom]:
    """Tries the shortest tests first."""
    for test in sorted(damage.tests, key=lambda test: test.size // len(test.ids))[:_MOST_TRIES]:
        if symptom := fault.reproduction(damage, [test]):
            return test, _checked(fault, symptom)
    raise Skip("no_reproduction", "no variant of its tests shows it")


def _checked(fault: Fault, symptom: Symptom) -> Symptom:
    if fault.is_named_by(symptom):
        raise Skip("symptom_names_the_line")
    return symptom


def _is_apart(one: Bug, other: Bug) -> bool:
    (a,), (b,) = (edits for bug in (one, other) for edits in bug.edits.values())
    return one.functions != other.functions and (a.end < b.start or b.end < a.start)


def _joined(strengths: Sequence[Strength | None]) -> Strength | None:
    known = [each for each in strengths if each]
    survivors = tuple(survivor for each in known for survivor in each.survivors)
    return Strength(variants=sum(each.variants for each in known), survivors=survivors) if known else None


def source(context: Context[MutateOptions]) -> list[BugItem]:
    options, ground = context.options, Ground.of(context)
    found = candidates(ground.suite, ground.source, options.strategies.split(","), options.seed, options.p2p_budget_sec)
    return list(itertools.islice(found, options.limit))[::-1]  # of duplicates the last is kept


def prepare(context: Context[MutateOptions], items: Sequence[BugItem]) -> _Prover:
    ground = Ground.of(context)
    names = {name for routine in routines_in(ground.source) for name in routine.names}
    return _Prover(ground, {name for name in names if not name.startswith("_")})


def prove(
    context: Context[MutateOptions], prover: _Prover, items: Sequence[BugItem]
) -> Iterator[WrittenProof | Exception]:
    with prover.ground.bench() as bench:
        yield from (attempt(prover.prove, bench, item) for item in items)


PIPELINE = Pipeline(
    name="repo_mutate",
    description="A bug that is put into the code as it stands, graded by the repository's own tests.",
    options=MutateOptions,
    reward="graded",
    item_type=BugItem,
    proof_type=WrittenProof,
    source=source,
    screen=lambda context, item: "",
    prepare=prepare,
    batches=in_order,
    prove=prove,
    instruct=reworded,
)
