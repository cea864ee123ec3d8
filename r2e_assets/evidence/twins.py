"""Writes a test out several times: once as it is, and as twins that expect a wrong value. Nothing here runs anything.

Every copy gets a random name, and the real one a random place. The values form a full grid, in which each occurs
equally often, so the real copy is no more like the others than any twin is.
"""

import itertools
import random
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from r2e_assets.core.records import Splice
from r2e_assets.evidence.test_files import TestFile
from r2e_assets.evidence.wrong_values import Wrong, WrongValues
from r2e_assets.languages.pins import Pin, pins_of
from r2e_assets.languages.syntax import text_of
from r2e_assets.languages.test_syntax import Comparison, Declared, Edit, separator, written_out

# From the best to the last resort. The others serve a test that has no value written out, or that cannot run twice.
# They put a sum first in each copy, which is right in only one. In the rest a `switch` then expects nonsense, and a
# `check` fails at once. With `siblings` the real test also keeps its name.
Method = Literal["values", "switch", "check", "siblings"]
METHODS: tuple[Method, ...] = ("values", "switch", "check", "siblings")
_MARK_CHARS = 8
_COPIES_WITH_A_CHECK = 4
_MODULUS = 97


class Copy(NamedTuple):
    mark: str  # the end of its name
    # Its wrong value is one of so few that code which is merely wrong could give it.
    is_easy_to_pass: bool


class Copies(NamedTuple):
    splice: Splice
    copies: list[Copy]
    real: int
    has_real_cases_in_each: bool = False  # every case of the test is real in a copy of its own


@dataclass(frozen=True)
class Writer:
    file: TestFile
    test: Declared
    wrong: WrongValues

    def copies(self, method: Method, count: int) -> Copies | None:
        """Returns None if the method does not apply to this test."""
        if method == "switch":
            return self._with_a_switch()
        if method != "values":
            return self._with_a_sum(self.file.syntax.check, [[]], keeps_name=method == "siblings")
        pins = [pin for pin in pins_of(self.test, self.file.syntax) if self._wrong_for(pin, 1)[0].texts]
        if not pins:
            return None
        best = max(pins, key=self._worth)
        if self._suits_a_switch_better(best):
            return None
        if best.is_for_cases:
            return self._by_case(best, count)
        # Only the assertion that fails without the fix is sure to tell a fix from a forgery.
        others = [pin for pin in pins if not pin.is_for_cases and not _overlap(pin, best)]
        if not others or self.file.is_failing(best.assertion):
            return self._grid(self._wrong_for(best, count - 1), [best])
        second = max(
            others,
            key=lambda pin: (self.file.is_failing(pin.assertion), pin.assertion != best.assertion, self._worth(pin)),
        )
        return self._grid([*self._wrong_for(best, count // 2 - 1), *self._wrong_for(second, 1)], [best, second])

    def _worth(self, pin: Pin) -> tuple[bool, bool, bool, bool]:
        kinds, rows = {slot.kind for slot in pin.slots}, [slot.node.start_point.row for slot in pin.slots]
        is_new = any(row in self.file.new_lines for row in rows)
        return kinds != {"choice"}, self.file.is_failing(pin.assertion), is_new, bool(kinds & {"number", "text"})

    def _suits_a_switch_better(self, best: Pin) -> bool:
        """A result that equals anything is caught neither by a negation, nor by an assertion that passes anyway."""
        if not (comparison := self._comparison()):
            return False
        is_negated = best.slots[0].kind == "choice" and best.slots[0].node.parent == comparison.statement
        return is_negated or (self.file.is_failing(comparison.statement) and not self.file.is_failing(best.assertion))

    def _comparison(self) -> Comparison | None:
        switch = self.file.syntax.switch
        found = reversed(switch.comparisons(self.test)) if switch else ()
        return max(found, key=lambda each: self.file.is_failing(each.statement), default=None)

    def _wrong_for(self, pin: Pin, count: int) -> list[Wrong]:
        return [self.wrong.of(slot, count, text_of(self.test.body)) for slot in pin.slots]

    def _grid(self, wrongs: list[Wrong], pins: list[Pin]) -> Copies:
        rows = list(itertools.product(*([None, *wrong.texts] for wrong in wrongs)))
        variants = []
        for row in rows:
            changed = [
                (wrong, text, pin) for wrong, text, pin in zip(wrongs, row, pins, strict=True) if text is not None
            ]
            is_easy = all(pin.slots[0].kind == "choice" for _, _, pin in changed)
            variants.append(([(wrong.start, wrong.end, text) for wrong, text, _ in changed], is_easy))
        variants, real = self._shuffled(variants)
        return self._written(variants, real)

    def _by_case(self, pin: Pin, count: int) -> Copies:
        """A case that passes without the fix would give its copy away, so each case is shuffled by itself."""
        edits: list[list[Edit]] = [[] for _ in range(count)]
        for wrong in self._wrong_for(pin, count - 1):
            texts, _ = self._shuffled([None, *itertools.islice(itertools.cycle(wrong.texts), count - 1)])
            for own, text in zip(edits, texts, strict=False):
                own += [] if text is None else [(wrong.start, wrong.end, text)]
        is_easy = any(slot.kind == "choice" for slot in pin.slots)
        return self._written([(own, is_easy) for own in edits], 0)._replace(has_real_cases_in_each=True)

    def _with_a_switch(self) -> Copies | None:
        switch, comparison = self.file.syntax.switch, self._comparison()
        if not switch or not comparison:
            return None
        statement, nonsense = comparison.statement, self.wrong.nonsense(1)[0]
        shared = [
            (statement.end_byte, statement.end_byte, switch.then),
            (self.test.end, self.test.end, separator(self.test) + switch.last),
        ]
        edits = [
            [(side.start_byte, side.end_byte, switch.expected.format(value=text_of(side), nonsense=nonsense)), *shared]
            for side in comparison.expected
        ]
        return self._with_a_sum(switch.first, edits)

    def _with_a_sum(self, statement: str, edits: list[list[Edit]], keeps_name: bool = False) -> Copies | None:
        """The copies take the lists of edits in turn."""
        rng = self.wrong.rng
        a, b = rng.randrange(11, _MODULUS), rng.randrange(11, _MODULUS)
        right = a * b % _MODULUS
        wrong = rng.sample([each for each in range(_MODULUS) if each != right], _COPIES_WITH_A_CHECK - 1)
        variants: list[tuple[list[Edit], bool]] = []
        for result, own in zip([right, *wrong], itertools.cycle(edits), strict=False):
            if not (check := self.file.syntax.with_check(self.test, statement, f"{a} * {b} % {_MODULUS}", str(result))):
                return None
            variants.append(([(check[0], check[0], check[1]), *own], False))
        return self._written(*self._shuffled(variants), keeps_name=keeps_name)

    def _shuffled[T](self, real_first: Sequence[T]) -> tuple[list[T], int]:
        """The real one is never first or last if it can be elsewhere, since those are the likeliest guesses."""
        rng, others = self.wrong.rng, list(real_first[1:])
        rng.shuffle(others)
        place = rng.randint(1, len(others) - 1) if len(others) > 1 else rng.randint(0, len(others))
        return [*others[:place], real_first[0], *others[place:]], place

    def _written(self, variants: list[tuple[list[Edit], bool]], real: int, keeps_name: bool = False) -> Copies:
        test, text = self.test, self.file.text
        copies, marked = [], []
        for place, (edits, is_easy) in enumerate(variants):
            mark = self.file.syntax.name_joint + _mark(self.wrong.rng) if place != real or not keeps_name else ""
            copies.append(Copy(mark, is_easy))
            marked.append([*edits, (test.name_end, test.name_end, mark)])
        return Copies(Splice(start=test.start, end=test.end, text=written_out(text, test, marked)), copies, real)


def _mark(rng: random.Random) -> str:
    return "".join(rng.choices(string.ascii_lowercase, k=_MARK_CHARS))


def _overlap(one: Pin, other: Pin) -> bool:
    a, b = one.slots[0].node, other.slots[0].node
    return a.start_byte < b.end_byte and b.start_byte < a.end_byte
