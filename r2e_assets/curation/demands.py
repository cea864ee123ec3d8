"""Finds what the hidden tests require and only the gold patch supplies: errors, wording, strings and names.

These are pure functions of text. A fix that was written without knowing one of them would fail, however right it is.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.evidence.variants import Edited
from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import field_of, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# Braces that follow a word are text, as in TeX.
_PLACEHOLDER = re.compile(r"(?<![a-z]{2})\$?\{[^{}\n]*\}|%(?:\(\w+\))?[-+#0-9.]*[a-zA-Z]")
_WILDCARD = re.compile(r"(?<!\\)(?:(?:\.|\\[swdSWD]|\[[^\]]*\])[*+?]+|\.\.\.|[*|^$])")
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3,}")
_LEAST_PIECE_CHARS = 4
_MOST_PIECES = 4
_DEFINES = re.compile(r"definition|declaration|declarator|_item|_spec|parameter|variant|signature")


class Demand(NamedTuple):
    kind: Literal["error", "text", "name", "function", "result"]
    text: str  # as the instruction is to give it
    parts: tuple[str, ...]  # an instruction that has all of these states it

    def is_stated_in(self, instruction: str) -> bool:
        if self.kind in ("text", "result"):
            return all(_plain(part) in _plain(instruction) or _has_the_form(instruction, part) for part in self.parts)
        return all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", instruction) for part in self.parts)


@dataclass(frozen=True)
class Demands:
    tests: GradedCode
    fix: Sequence[Edited]
    in_base: Callable[[Collection[str]], Collection[str]]  # returns those of these words that the base has anywhere

    def unstated_in(self, instruction: str) -> list[Demand]:
        found = dict.fromkeys([*self._errors(), *self._texts(), *self._names(), *self._results()])
        found |= dict.fromkeys([*self._messages(), *self._reused_messages(), *self._other_functions(instruction)])
        unstated = [demand for demand in found if not demand.is_stated_in(instruction)]
        stated = "\n".join([instruction, *(demand.text for demand in unstated)]).lower()
        words = dict.fromkeys(word for word in self._words() if word.lower() not in stated)
        return [*unstated, *(Demand("text", word, (word,)) for word in words)]

    def _errors(self) -> Iterator[Demand]:
        """An error that the fix only moves, and that the tests have long expected, was the base's choice."""
        added, removed = Counter(map(text_of, self._new_names)), self._removed_words
        for name in self.tests.expected_errors:
            if added[name] > removed[name] or name in self.tests.new_errors:
                yield Demand("error", name, (name,))

    def _texts(self) -> Iterator[Demand]:
        """Gives the words that a test looks for or, where it has a whole message, the form that the fix fills in."""
        for form in self._new_strings:
            pieces = [piece for piece in map(str.strip, _PLACEHOLDER.split(form)) if piece]
            new = [piece for piece in pieces if _plain(piece) not in self._old_text]
            for literal in self.tests.strings if _plain(form) not in self._old_text else ():
                found = _match(literal, form, new)
                if found and any(_plain(part) not in self._old_text for part in found.parts):
                    yield found
                elif _has_the_form(literal, form):
                    yield Demand("text", _shown(form), (form,))

    def _messages(self) -> Iterator[Demand]:
        """Which of the base's messages a new case is to get is the fix's choice too."""
        for message in self.tests.new_messages:
            if (sought := _sought(message)) and not any(_match(message, form, [form]) for form in self._new_strings):
                yield _as_sought(sought)

    def _reused_messages(self) -> Iterator[Demand]:
        """The same holds for one that the fix writes out again, in a new place."""
        for text in self.tests.pinned_texts:
            if " " in text.strip() and text in self._new_strings and all(text not in file.removed for file in self.fix):
                yield Demand("text", text, (text,))

    def _words(self) -> Iterator[str]:
        """Finds the words of an expected text that come from a string of the fix, in whatever form."""
        expected = {word for text in self.tests.pinned_texts for word in _WORD.findall(text)}
        for form in self._new_strings:
            if _plain(form) not in self._old_text:
                yield from filter(expected.__contains__, _WORD.findall(_PLACEHOLDER.sub(" ", form)))

    def _names(self) -> Iterator[Demand]:
        defined = {text_of(each) for each in self._new_names if _is_defined_there(each)}
        quoted = {text for text in self._new_strings if text.isidentifier()}
        wanted = sorted(defined & self.tests.names | quoted & self.tests.members)
        known = self.in_base(wanted) if wanted else ()
        yield from (
            Demand("name", name, (name,)) for name in wanted if name not in known or name in quoted - self._old_words
        )

    def _other_functions(self, instruction: str) -> Iterator[Demand]:
        """To name one of the changed functions which the tests call is to imply that the others need no change."""
        changed = {text_of(field_of(each, "name")) for file in self.fix for each in file.functions}
        called = [Demand("function", name, (name,)) for name in sorted(changed & self.tests.names) if name[0] != "_"]
        yield from called if any(each.is_stated_in(instruction) for each in called) else ()

    def _results(self) -> Iterator[Demand]:
        """A drawing can be right in many ways."""
        drawings = (text for text in self.tests.new_strings if _is_a_drawing(text))
        yield from (Demand("result", text, (text,)) for text in drawings)

    @cached_property
    def _old_words(self) -> set[str]:
        return {word for file in self.fix for word in file.old_words}

    @cached_property
    def _new_nodes(self) -> list[Node]:
        return [node for file in self.fix for node in file.new_nodes]

    @cached_property
    def _new_names(self) -> list[Node]:
        return [node for node in self._new_nodes if node.type.endswith("identifier")]

    @cached_property
    def _new_strings(self) -> list[str]:
        wholes = (node for file in self.fix for node in file.new_strings)
        found = (node for node in wholes if not node.parent or node.parent.type != "concatenated_string")
        return list(dict.fromkeys(map(nodes.string_value, found)))

    @cached_property
    def _old_text(self) -> str:
        """Joins the strings that the base has on lines of their own, as the program does."""
        text = "\n".join(file.old.decode(errors="replace") for file in self.fix)
        return _plain(re.sub(r"""["']\s*\+?\s*\n\s*\+?\s*[a-z]?["']""", "", text))

    @cached_property
    def _removed_words(self) -> Counter[str]:
        return Counter(word for file in self.fix for word in re.findall(r"\w+", file.removed))


def _match(literal: str, form: str, new_pieces: list[str]) -> Demand | None:
    if len(literal.strip()) > 1 and literal == form:
        return Demand("text", form, (form,))
    if inside := [piece for piece in new_pieces if _is_telling(piece) and _has(literal, piece)]:
        whole = all(_plain(piece) in _plain(literal) for piece in _PLACEHOLDER.split(form))
        return Demand("text", _shown(form) if whole else " … ".join(inside), tuple(inside))
    sought = _sought(literal)
    if sought and all(_has(form, part) for part in sought):
        return _as_sought(sought)
    return None


def _sought(pattern: str) -> list[str]:
    """Returns the plain parts of what may be a regular expression."""
    return [part.strip() for part in _WILDCARD.split(pattern) if _is_telling(part.strip())]


def _as_sought(parts: list[str]) -> Demand:
    return Demand("text", " … ".join(re.sub(r"\\(\W)", r"\1", part) for part in parts), tuple(parts))


def _has_the_form(text: str, form: str) -> bool:
    """A form can be new though it is made of short pieces, which the base has too."""
    pieces = [_plain(piece) for piece in _PLACEHOLDER.split(form)]
    if not 1 < len(pieces) <= _MOST_PIECES or len("".join(pieces)) < _LEAST_PIECE_CHARS - 1:
        return False
    # Each group is atomic, so the time is linear in the text.
    pattern = re.escape(pieces[0]) + "".join(rf"(?> ?[^ ]{{1,60}}? ?{re.escape(piece)})" for piece in pieces[1:])
    return bool(re.search(pattern, _plain(text)))


def _is_a_drawing(text: str) -> bool:
    lines = [line.strip() for line in re.split(r"\\n|\n", text) if line.strip(" \\")]
    return len(lines) > 2 and 2 * len(re.findall(r"[A-Za-z0-9]", "".join(lines))) <= len("".join(lines))


def _has(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(_plain(part))}(?![a-z])", _plain(text)))


def _is_telling(piece: str) -> bool:
    return len(piece) >= _LEAST_PIECE_CHARS


def _shown(form: str) -> str:
    """What fills a place in the form is the fix's code, so only a plain name for it stays."""
    return _PLACEHOLDER.sub(
        lambda found: "{" + "".join(re.findall(r"\b[a-z]\w{2,}(?=(?:![rs])?[})])", found[0])[-1:]) + "}", form
    )


def _plain(text: str) -> str:
    return " ".join(re.sub(r"\\[nt]", " ", text).replace("\\", "").replace('"', "'").replace("`", "'").lower().split())


def _is_defined_there(name: Node) -> bool:
    parent = name.parent
    if not parent or parent.type == "keyword_argument":
        return False
    if parent.type in ("attribute", "member_expression") and parent.parent:
        return parent.parent.type in nodes.ASSIGNMENTS and parent == field_of(parent.parent, "left")
    if parent.type in nodes.ASSIGNMENTS:
        return name == field_of(parent, "left", "name") and not nodes.enclosing(name, nodes.FUNCTIONS)
    is_named = name == (field_of(parent, "name", "key", "alias") or name)
    return is_named and bool(_DEFINES.search(parent.type) or parent.type in ("pair", "aliased_import"))
