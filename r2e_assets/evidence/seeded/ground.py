"""What all of a repository's seeded tasks stand on: its surveyed suite, its source, and the work that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from r2e_assets.context import Context
from r2e_assets.core.errors import Inconclusive, UserError
from r2e_assets.core.records import Instruction
from r2e_assets.core.stage_records import SourceItem, Strength, WrittenProof
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.seeded.fault import Edits, Fault
from r2e_assets.evidence.seeded.grading import Graded, Grader
from r2e_assets.evidence.seeded.mapping import bench_of
from r2e_assets.evidence.seeded.strength import Strengths
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.evidence.seeded.survey import source_files, survey

_LEAST_IN_A_BATCH, _MOST_IN_A_BATCH, _LEAST_BATCHES = 3, 40, 6
_FEW_TESTS = 3  # so many may fail, however small the suite is
_LOG_CHARS = 300


@dataclass(frozen=True)
class Ground:
    context: Context[Any]
    suite: Suite
    source: dict[str, bytes]  # the files that may be changed
    grader: Grader
    _strengths: Strengths = field(default_factory=Strengths)

    @classmethod
    def of(cls, context: Context[Any]) -> Self:
        """Raises UserError if the tests do not run, since then there is no item to skip."""
        try:
            suite = survey(context)
        except Inconclusive as skip:
            last_line = skip.log.strip().rpartition("\n")[2]
            raise UserError(
                f"the tests of {context.plan.source.name} do not run: {skip.detail or skip.reason}"
                f" ({last_line[:_LOG_CHARS]}); an --override may help"
            ) from None
        if left := len(suite.unmapped_files):
            context.notes.append(f"{left} of {len(suite.files)} test files are not used: see the option map_budget_sec")
        return cls(context, suite, source_files(context, suite), Grader(suite, context.options))

    @property
    def most_failing(self) -> int:
        """Returns how many test functions a fault may break. That is never most of the suite."""
        return int(min(self.context.options.max_failing_tests, max(len(self.suite.tests) // 2, _FEW_TESTS)))

    def bench(self) -> Bench:
        return bench_of(self.context, self.suite)

    def fault(self, bench: Bench, item: SourceItem, edits: Edits) -> Fault:
        return Fault.of(bench, self.suite, item, self.source, edits)

    def strength(self, fault: Fault, graded: Graded) -> Strength | None:
        options = self.context.options
        return self._strengths.measure(fault, graded, options.max_variants) if options.strength else None

    def proof(self, graded: Graded, instruction: Instruction) -> WrittenProof:
        return WrittenProof(
            change=graded.change,
            recipe=self.suite.setup.recipe,
            language=self.suite.language.name,
            tests=graded.config,
            instruction=instruction,
        )


def in_order[ItemT](items: Sequence[ItemT]) -> Iterator[Sequence[ItemT]]:
    """Makes batches that each keep one warm runner. They shrink, so that the workers end together."""
    left = list(reversed(items))  # the source lists its first candidate last
    while left:
        size = min(max(len(left) // _LEAST_BATCHES, _LEAST_IN_A_BATCH), _MOST_IN_A_BATCH)
        yield left[:size]
        left = left[size:]
