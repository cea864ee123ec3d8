"""Measures the strength of a seeded task. A wrong fix is one more fault in the unbroken tree, so siblings share it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.records import Splice
from r2e_assets.core.stage_records import Strength
from r2e_assets.evidence.seeded.fault import Fault
from r2e_assets.evidence.seeded.grading import Graded
from r2e_assets.evidence.seeded.suite import Test, union
from r2e_assets.evidence.strength import constants
from r2e_assets.evidence.variants import Variant, bodies, wrong_fixes
from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import field_of, text_of
from verifier.test_reward import PASSED

_CASES_WORTH_A_RUN = 40  # with more, the tests that fail without a fix run first and by themselves


@dataclass
class Strengths:
    _passes: dict[str, bool | None] = field(default_factory=dict)  # by the digest of a wrong fix and its guard

    def measure(self, fault: Fault, graded: Graded, most: int) -> Strength | None:
        """Returns None for a fix that has no variant. Raises Skip if a constant passes."""
        self._check_no_constant_passes(fault, graded)
        found = (each for each in wrong_fixes(fault.edited) if each.text != each.file.old and each.is_well_formed())
        results = [(each, self._passes_as_a_fix(fault, graded, each)) for each in itertools.islice(found, most)]
        if not (count := sum(passes is not None for _, passes in results)):
            return None
        return Strength(variants=count, survivors=tuple(each.as_survivor() for each, passes in results if passes))

    def _check_no_constant_passes(self, fault: Fault, graded: Graded) -> None:
        """What the tests expect can be a function's result only if they call it."""
        files = [file for file in fault.edited if file.functions]
        names = {text_of(field_of(each, "name")) for file in files for each in file.functions}
        callers = [test for test in graded.tests if any(name in text_of(test.declared.body) for name in names)]
        for statement in constants(files[0].syntax, callers) if files and len(files) == len(fault.edits) else ():
            edits = {file.path: [Splice.of(*each) for each in bodies(file, statement)] for file in files}
            rows = {file.path: [row for each in file.functions for row in nodes.rows(each)] for file in files}
            if all(edits.values()) and self._scores_one(fault, graded, edits, rows):
                raise Skip("constant_passes", f"the changed functions need only `{statement or 'do nothing'}`")

    def _passes_as_a_fix(self, fault: Fault, graded: Graded, variant: Variant) -> bool | None:
        file = variant.file
        edits = {file.path: [Splice.of(variant.start, variant.end, variant.replacement.decode())]}
        return self._scores_one(fault, graded, edits, {file.path: variant.rows or None})

    def _scores_one(
        self, fault: Fault, graded: Graded, edits: dict[str, list[Splice]], rows: Mapping[str, Sequence[int] | None]
    ) -> bool | None:
        """Returns None if it does not build. It runs only the graded tests that reach it, up to their first failure."""
        suite, targets = fault.suite, set(graded.config.targets)
        if (key := digest(edits, graded.config.targets)) not in self._passes:
            reaching = suite.among(union(suite.reaching(path, own) for path, own in rows.items()))
            tests = [test for test in reaching if test.is_in(targets)]
            likeliest = set(suite.owners(graded.config.fail_to_pass)) if suite.can_narrow else set()
            first = [test for test in tests if test in likeliest]
            rest = [test for test in tests if test not in likeliest]
            wrong = fault.with_other(edits)
            if suite.cases(suite.bits_of(rest)) <= _CASES_WORTH_A_RUN:
                first, rest = tests, []
            self._passes[key] = _all_pass(wrong, first) and _all_pass(wrong, rest)
        return self._passes[key]


def _all_pass(fault: Fault, tests: Sequence[Test]) -> bool | None:
    if not tests:
        return True
    run = fault.tried(tests, most_failures=1)
    outcomes = [run.outcomes.get(each) for test in tests for each in test.ids]
    return set(outcomes) == {PASSED} if any(outcomes) or run.was_stopped else None
