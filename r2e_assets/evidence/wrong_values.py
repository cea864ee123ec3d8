"""Makes wrong values of the same type and shape as one that a test expects. These are pure functions of a seed."""

import random
import re
import string
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from r2e_assets.languages.pins import Slot
from r2e_assets.languages.syntax import text_of

# A word of a string's own text. Escapes, placeholders and what a template computes are matched so as to pass over them.
_WORD = re.compile(r"\\(?:[xuU][0-9a-fA-F]+|\d+|.)|\$?\{[^{}\"']*\}|%\w|([A-Za-z]+|[0-9]+)")
_INTEGER_LIMITS = [2**bits - 1 for bits in (7, 8, 15, 16, 31, 32, 63, 64)]
_NONSENSE_CHARS = 7


class Wrong(NamedTuple):
    """Texts that can take the place of a range of bytes in the test's file."""

    start: int
    end: int
    texts: list[str]


@dataclass(frozen=True)
class WrongValues:
    rng: random.Random
    fix_words: Collection[str]  # those on the lines that the fix adds
    file_words: list[str]  # those in the test file, in a fixed order
    taken: Collection[str]  # what other tests expect. A partial fix may well give that here too

    def of(self, slot: Slot, count: int, test_text: str) -> Wrong:
        """Returns `count` different texts, or fewer if the slot has no more."""
        node, text = slot.node, text_of(slot.node)
        if slot.kind == "choice":
            return Wrong(node.start_byte, node.end_byte, list(slot.choices))
        if slot.kind == "nothing":
            return Wrong(node.start_byte, node.end_byte, [f'"{each}"' for each in self.nonsense(count)])
        if slot.kind == "number":
            found = re.fullmatch(r"(?:\d+\.)?(\d+)(?:_?[iuf]\d+|usize|n)?", text)
            if not found:
                return Wrong(node.start_byte, node.end_byte, [])
            span, texts = found.span(1), self._numbers(found[1], count)
        else:
            span, texts = self._for_a_string(text, slot.kind == "part", count, test_text)
        start, end = (node.start_byte + len(text[:at].encode()) for at in span)
        return Wrong(start, end, texts)

    def _for_a_string(self, text: str, is_part: bool, count: int, test_text: str) -> tuple[tuple[int, int], list[str]]:
        """Changes the word that says most: one that the fix brings, and that the test does not also give as input."""
        opening = re.match(r"""\w*#*("{3}|'{3}|["'`/])""", text)
        first, last = opening.end() if opening else 0, max(map(text.rfind, "\"'`/"))
        words = [each for each in _WORD.finditer(text, first, last) if each[1]]
        if not words:
            return (first, first), self.nonsense(count)
        rest = set(re.findall(r"[A-Za-z]+|[0-9]+", test_text.replace(text, "")))
        word = max(words, key=lambda each: (each[1] not in rest, each[1] in self.fix_words, each.start()))
        if is_part:
            return word.span(), self.nonsense(count)
        if word[1].isdigit():
            return word.span(), self._numbers(word[1], count)
        return word.span(), self._words(word[1], count, rest)

    def _numbers(self, digits: str, count: int) -> list[str]:
        """The real number is as likely to be at any place among them, as far as they can stay at 0 or above."""
        if len(digits) > len(str(_INTEGER_LIMITS[-1])) or int(digits) > _INTEGER_LIMITS[-1]:
            return [digits[:-2] + each for each in self._numbers(digits[-2:], count) if len(each) == 2]
        real, width = int(digits), 2 * count + 2
        step = 10 ** min(len(digits) - len(digits.rstrip("0")), len(digits) - 1) if real else 1  # as round as it is
        most = next(limit for limit in _INTEGER_LIMITS if real <= limit)
        low = max(real - step * self.rng.randrange(width), real % step)
        near = (each for each in range(low, min(low + step * width, most + 1), step) if each != real)
        texts = [str(each).zfill(len(digits) if digits.startswith("0") else 1) for each in near]
        texts = [text for text in texts if text not in self.taken]
        return self.rng.sample(texts, min(count, len(texts)))

    def _words(self, word: str, count: int, rest: set[str]) -> list[str]:
        """Prefers words of the same case and length, which the test uses elsewhere just if it uses this one."""

        def distance(other: str) -> tuple[bool, bool, int]:
            shape = (other.islower(), other.isupper()) != (word.islower(), word.isupper())
            return shape, (other in rest) != (word in rest), abs(len(other) - len(word)) // 3

        pool = [each for each in self.file_words if each.lower() != word.lower() and each not in self.taken]
        self.rng.shuffle(pool)
        return [*sorted(pool, key=distance), *self.nonsense(count)][:count]

    def nonsense(self, count: int) -> list[str]:
        return ["".join(self.rng.choices(string.ascii_lowercase, k=_NONSENSE_CHARS)) for _ in range(count)]
