"""Gives a test other words and numbers, each changed alike wherever it stands. These are pure functions of a seed."""

import random
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import TYPE_CHECKING

from r2e_assets.evidence.symptom.excerpt import removal, statement_of
from r2e_assets.languages import nodes
from r2e_assets.languages.pins import pins_of, whole_value
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, Edit, TestSyntax, descendants

if TYPE_CHECKING:
    from tree_sitter import Node

# Escapes and placeholders are matched so as to pass over them.
_WORD = re.compile(r"\\(?:[xuU][0-9a-fA-F]+|\d+|.)(?:\[[\d;]*\w)?|%[A-Za-z]\b|([A-Za-z]+|[0-9]+)")
_TEXTS = {"string_content", "string_fragment", "interpreted_string_literal_content", "raw_string_literal_content"}
_OTHER_CHECKS = r".*\.(assert\w+|not[A-Z]\w+|to[A-Z]\w+)|check\w+Omits"
_MOST_SINGLES, _LONGEST_WORD = 4, 9
_SPARE_WORDS = (
    "g j k m p q r u v w ox pi mu nu xi qi elm fig oak owl pea yak gem jam kiwi lime pear plum fern moss reef sage"
    " lemon mango melon olive peach tulip cedar maple banana cherry orange papaya walnut willow pepper radish apricot"
    " avocado coconut pumpkin spinach juniper parsley mandarin cucumber lavender rosemary pineapple raspberry tangerine"
)
# With each letter moved on by one, words keep what they have in common, such as a prefix.
_NEXT_LETTER = str.maketrans(ascii_lowercase, ascii_lowercase[1:] + "a")
type Changes = dict[str, str]  # from a word in lower case, or a number, to its replacement


@dataclass(frozen=True)
class Literals:
    text: bytes
    test: Declared
    syntax: TestSyntax

    def choices(self, meaningful: Collection[str], taken: Collection[str]) -> list[Changes]:
        """Returns ways to change the inputs, the fullest first. The code under test knows the `meaningful` words."""
        inputs = [node for node in self._literals if self._is_an_input(node)]
        given = [word.lower() for node in inputs for word in _words_in(node)]
        rng = random.Random(0)
        every: Changes = {}
        for word in dict.fromkeys(given):
            every[word] = _other(word, rng, {*taken, *every.values()}, given)
        every = {word: other for word, other in every.items() if other != word}
        free = {word: other for word, other in every.items() if word not in meaningful or word.isdigit()}
        words = {word: other for word, other in free.items() if not word.isdigit()}
        singles = sorted(every, key=lambda word: (word not in free, word.isdigit(), -len(word)))[:_MOST_SINGLES]
        nearby = {word: _next_to(word) for word in every if word.isdigit() and len(word) > 1}
        found = [free, words | nearby, words, *({word: every[word]} for word in singles)]
        spelled = {word.lower() for node in inputs for word in _WORD.findall(text_of(node)) if word.isalpha()}
        found.append({word: word.translate(_NEXT_LETTER) for word in sorted(spelled) if word not in meaningful})
        return [each for at, each in enumerate(found) if each and each not in found[:at]]

    @property
    def has_words(self) -> bool:
        return any(re.search("[A-Za-z]", text_of(node)) for node in self._literals if self._is_an_input(node))

    def edits(self, changes: Changes) -> list[Edit]:
        """An assertion that has its own inputs, and that would stay as the hidden test has it, is taken out."""
        edits = [edit for node in self._literals for edit in self._in_literal(node, changes)]
        edits += [(each.start_byte, each.end_byte, new) for each in self._names if (new := _renamed(each, changes))]
        same = (each for each in self._whole_assertions if not any(_is_inside(edit, each) for edit in edits))
        return [*edits, *(removal(self.text, each) for each in same)]

    def _in_literal(self, node: Node, changes: Changes) -> Iterator[Edit]:
        """A small number that is expected is a count or a status, which the inputs' numbers have no bearing on."""
        if node.type in nodes.NUMBERS and self._is_expected(node) and len(text_of(node)) == 1:
            return
        text = text_of(node)
        new = _WORD.sub(lambda found: _like(found[1], changes) if found[1] else found[0], text)
        if new != text:
            yield node.start_byte, node.end_byte, new

    def _is_an_input(self, node: Node) -> bool:
        """What a result is only compared with is none."""
        value = whole_value(node.parent if node.type in _TEXTS and node.parent else node)
        holder, call = value.parent or value, nodes.enclosing(value, nodes.CALLS)
        is_compared = holder.type == "comparison_operator" or "=" in text_of(field_of(holder, "operator"))
        checks = "|".join([self.syntax.has_part, self.syntax.expects_error, self.syntax.asserts_part, _OTHER_CHECKS])
        is_checked = (
            call
            and call in (holder.parent, holder.parent and holder.parent.parent)
            and re.fullmatch(checks, nodes.callee(call))
        )
        return not (is_compared or is_checked or self._is_expected(node))

    def _is_expected(self, node: Node) -> bool:
        return any(_is_inside((node.start_byte, node.end_byte, ""), each) for each in self._expected)

    @cached_property
    def _expected(self) -> set[Node]:
        slots = (slot for pin in pins_of(self.test, self.syntax) for slot in pin.slots)
        return {whole_value(slot.node) for slot in slots if slot.kind != "choice"}

    @cached_property
    def _literals(self) -> list[Node]:
        """Leaves out the test's title, its marks, its tolerances and the messages of its assertions."""
        inside = descendants(self.test.body)
        numbers = nodes.NUMBERS
        return [
            each
            for each in inside
            if (each.type in _TEXTS or (each.type in numbers and re.fullmatch(r"(?!0\.00)[\d._]+", text_of(each))))
            and not self._is_a_message(each)
        ]

    def _is_a_message(self, node: Node) -> bool:
        string = whole_value(node.parent if node.type in _TEXTS and node.parent else node)
        call, holder = nodes.enclosing(string, nodes.CALLS), string.parent
        is_an_index = holder and holder.type == "subscript" and node.type in nodes.NUMBERS
        if is_an_index or (holder and holder.type == "assert_statement"):
            return True
        if holder and holder.parent and _describes_a_case(string, holder):
            return True
        if not call or string not in nodes.arguments(call):
            return False
        name, place = nodes.callee(call), nodes.arguments(call).index(string)
        is_third = place >= 2 and re.fullmatch(self.syntax.asserts_equal, name)
        is_second = place >= 1 and re.fullmatch(self.syntax.asserts_true, name)
        is_a_title = place == 0 and re.fullmatch(rf"{self.syntax.runs_subtest}|(\w+\.)?(test|it|subTest)", name)
        return bool(is_a_title or is_third or is_second or re.match(self.syntax.fails, name) or name.endswith(".plan"))

    @cached_property
    def _names(self) -> list[Node]:
        """Returns the uses of the names that the test's body defines. A string may refer to one, as an option does."""
        found = [each for each in descendants(self.test.body) if each.type.endswith("identifier")]
        own = {text_of(each) for each in found if _is_a_definition(each)}
        return [each for each in found if text_of(each) in own and not _is_a_member(each)]

    @cached_property
    def _whole_assertions(self) -> list[Node]:
        own = {each.start_byte for each in self._names}
        statements = {statement_of(self.test, pin.assertion) for pin in pins_of(self.test, self.syntax)}
        inputs = [(each.start_byte, each.end_byte, "") for each in self._literals if self._is_an_input(each)]
        return [
            statement
            for statement in filter(None, statements)
            if any(_is_inside(each, statement) for each in inputs)
            and not any(statement.start_byte <= at < statement.end_byte for at in own)
        ]


def _describes_a_case(string: Node, holder: Node) -> bool:
    pair = nodes.enclosing(string, nodes.PAIRS)
    key = text_of(pair.named_children[0]) if pair and pair.end_byte == string.end_byte else ""
    is_prose_in_a_row = holder.type == "literal_element" and len(text_of(string).split()) > 4
    return is_prose_in_a_row or bool(re.fullmatch(r"(?i)desc(ription)?|title|msg|comment|test_?name", key))


def _is_a_definition(name: Node) -> bool:
    parent = name.parent
    if not parent or parent.type == "keyword_argument":
        return False
    is_a_key = parent.type == "pair" and name == field_of(parent, "key") and name.type == "property_identifier"
    is_a_target = name == field_of(parent, "name") or (
        parent.type in nodes.ASSIGNMENTS and name == field_of(parent, "left")
    )
    return is_a_key or is_a_target or parent.type.endswith("parameters")


def _is_a_member(name: Node) -> bool:
    parent = name.parent or name
    return name == field_of(parent, "attribute", "field") or (
        parent.type == "keyword_argument" and name == field_of(parent, "name")
    )


def _renamed(name: Node, changes: Changes) -> str:
    new = re.sub(r"[A-Za-z]+", lambda found: _like(found[0], changes), text_of(name))
    return new if new != text_of(name) else ""


def _words_in(node: Node) -> list[str]:
    """Leaves out long words and those in mixed case, which are likely to be names from the code."""
    found = (each[1] for each in _WORD.finditer(text_of(node)) if each[1])
    return [
        word for word in found if word.isdigit() or (len(word) <= _LONGEST_WORD and not re.search("[a-z][A-Z]", word))
    ]


def _like(word: str, changes: Mapping[str, str]) -> str:
    """Returns the word's replacement, in the same case."""
    new = changes.get(word.lower())
    if not new:
        return word
    return new.upper() if word.isupper() else new.title() if word[0].isupper() else new


def _other(word: str, rng: random.Random, taken: Collection[str], given: Collection[str]) -> str:
    """It is as long as the word, since text may be laid out in columns. A number keeps all but its first digit."""
    if word.isdigit():
        at = min(len(word) - len(word.lstrip("0")), len(word) - 1)
        digits = (str((int(word[at]) + step - 1) % 9 + 1) for step in (2, 1, 3, 4, 5, 6, 7, 8))
        others = [word[:at] + digit + word[at + 1 :] for digit in digits]
        return next((each for each in others if each not in given and each not in taken), word) if int(word) else word
    spare = [
        each for each in _SPARE_WORDS.split() if len(each) == len(word) and each not in taken and each not in given
    ]
    made_up = "".join(rng.choice("aeiou" if at % 2 else "bdgklmnprstv") for at in range(len(word)))
    return rng.choice(spare) if spare else made_up


def _next_to(number: str) -> str:
    """A fault at a boundary may show only with a number that is nearly the same."""
    return number[:-1] + str(int(number[-1]) - 1 if number[-1] > "1" else int(number[-1]) + 1)


def _is_inside(edit: Edit, node: Node) -> bool:
    return node.start_byte <= edit[0] and edit[1] <= node.end_byte
