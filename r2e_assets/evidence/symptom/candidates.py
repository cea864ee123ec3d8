"""Writes the variants of an excerpt's tests, and chooses among them by their outcomes. Nothing here runs anything."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.evidence.symptom.excerpt import removal, tidied
from r2e_assets.evidence.symptom.other_literals import Changes, Literals
from r2e_assets.languages import nodes
from r2e_assets.languages.reproducing import NAME, Reproducing
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, Edit, TestSyntax, descendants, edited, written_out
from verifier.test_reward import PASSED

if TYPE_CHECKING:
    from tree_sitter import Node


class Candidate(NamedTuple):
    test: Declared
    mark: str  # the end of its name in the trial
    changes: Changes  # empty for the test as it is, which only serves to tell what goes wrong
    edits: list[Edit]


class _Expected(NamedTuple):
    use: Node  # the side of a comparison
    value: Node  # where its value is written


@dataclass(frozen=True)
class Draft:
    text: bytes
    syntax: TestSyntax
    how: Reproducing
    meaningful: Collection[str]  # the words that the code under test knows
    taken: Collection[str]  # those of the hidden tests

    @cached_property
    def candidates(self) -> list[Candidate]:
        found: list[Candidate] = []
        for test in self._tests:
            literals = Literals(self.text, test, self.syntax)
            for changes in [*literals.choices(self.meaningful, self.taken), *([{}] if self.how.recorder else [])]:
                # With no result worked out again, a number that can change by itself has no bearing on the test.
                if not self.how.recorder and literals.has_words and all(map(str.isdigit, changes)):
                    continue
                edits = literals.edits(changes) if changes else []
                if not changes or (any(text for _, _, text in edits) and self._is_well_formed(edits)):
                    found.append(Candidate(test, f"{self.syntax.name_joint}v{len(found)}v", changes, edits))
        return found

    @cached_property
    def trial_text(self) -> str:
        """Returns a file with every candidate. Where the language can, each records its results."""
        splices = []
        for test in self._tests:
            if copies := [self._for_the_trial(each) for each in self.candidates if each.test == test]:
                splices.append((test.start, test.end, written_out(self.text, test, copies)))
        return edited(self.text, 0, len(self.text), splices)

    def best(self, fixed: TestRun, unfixed: TestRun) -> list[Candidate]:
        """Returns one for each test that has one. It prefers one whose expected values hold as they are."""
        chosen: dict[Declared, Candidate] = {}
        for each in sorted(self.candidates, key=lambda each: bool(_seen(fixed, each))):
            differs = not passes(unfixed, each.mark) or _seen(unfixed, each) != _seen(fixed, each)
            if each.changes and passes(fixed, each.mark) and differs:
                chosen.setdefault(each.test, each)
        return [chosen[test] for test in self._tests if test in chosen]

    def final_text(self, chosen: Sequence[Candidate], fixed: TestRun) -> str:
        """Each expected value becomes what the fix gave."""
        edits = [
            removal(self.text, test.node, test.start)
            for test in self._tests
            if all(each.test != test for each in chosen)
        ]
        for number, each in enumerate(chosen, 1):
            name = self.how.test_name.format(number=number)
            edits.append((each.test.name_end - len(each.test.name.encode()), each.test.name_end, name))
            seen, sides = _seen(fixed, each), self._expected(each.test)
            edits += [(*sides[int(at)].value.byte_range, value) for at, value in seen.items()]
            edits += each.edits
        return tidied(edited(self.text, 0, len(self.text), edits).encode(), self.syntax).decode()

    def wrong_results(self, unfixed: TestRun) -> list[str]:
        """Tells a result that each test as it is gets without the fix, and not what it expects."""
        found = []
        for each in (each for each in self.candidates if not each.changes):
            for at, value in list(_seen(unfixed, each).items())[:1]:
                expected = self._expected(each.test)[int(at)].use
                actual = next(side for side in nodes.parts(expected.parent) if side != expected)
                found.append(f"{_with_constants(actual, _constants(each.test))} gives {value}")
        return found

    @cached_property
    def _tests(self) -> list[Declared]:
        return [test for test in self.syntax.tests_in(self.text) if NAME in test.name.lower()]

    def _expected(self, test: Declared) -> list[_Expected]:
        """Returns the expected values that are written out whole, in their assertions or in a variable."""
        switch, constants = self.syntax.switch if self.how.recorder else None, _constants(test)
        sides = (side for found in (switch.comparisons(test) if switch else ()) for side in found.expected)
        found = (_Expected(side, constants.get(text_of(side), side)) for side in sides)
        return [each for each in found if _is_written_out(each.value)]

    def _for_the_trial(self, candidate: Candidate) -> list[Edit]:
        test, (opening, closing) = candidate.test, self.how.recorder or ("", "")
        edits = [(test.name_end, test.name_end, candidate.mark), *candidate.edits]
        for at, (side, _) in enumerate(self._expected(test)):
            edits += [
                (side.start_byte, side.start_byte, opening.format(key=at)),
                (side.end_byte, side.end_byte, closing),
            ]
        return edits

    def _is_well_formed(self, edits: list[Edit]) -> bool:
        """A test that has lost its last statement would keep the others from loading."""
        root = self.syntax.parse(edited(self.text, 0, len(self.text), edits).encode())
        return not root.has_error and all(each.child_count for each in descendants(root) if each.type == "block")


def _constants(test: Declared) -> dict[str, Node]:
    """Returns the values of the variables that the test sets once, to something that is written out."""
    assignments = [each for each in descendants(test.body) if each.type in nodes.ASSIGNMENTS]
    names = [text_of(field_of(each, "left")) for each in assignments]
    values = {name: field_of(each, "right") for name, each in zip(names, assignments, strict=True)}
    return {
        name: value for name, value in values.items() if value and names.count(name) == 1 and _is_written_out(value)
    }


def _is_written_out(value: Node) -> bool:
    return not any(each.type == "identifier" for each in descendants(value))


def _with_constants(expression: Node, constants: dict[str, Node]) -> str:
    names = (each for each in descendants(expression) if each.type == "identifier" and text_of(each) in constants)
    uses = (each for each in names if each != field_of(each.parent or each, "name", "attribute"))
    start = expression.start_byte
    edits = [(each.start_byte - start, each.end_byte - start, text_of(constants[text_of(each)])) for each in uses]
    return " ".join(edited(expression.text or b"", 0, expression.end_byte - start, edits).split())


def passes(run: TestRun, name: str) -> bool:
    """Tells whether tests with this in their ids ran, and all passed."""
    outcomes = {outcome for test, outcome in run.outcomes.items() if name in test}
    return outcomes == {PASSED}


def _seen(run: TestRun, candidate: Candidate) -> dict[str, str]:
    """Returns the results that were not the expected ones, by the expected value's position."""
    return {key: value for entry in run.coverage if candidate.mark in entry.test for key, value in entry.seen.items()}
