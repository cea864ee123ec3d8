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

_PLACEHOLDER = re.compile(r"\$?\{[^{}\n]*\}|%(?:\(\w+\))?[-+#0-9.]*[a-zA-Z]")
_WILDCARD = re.compile(r"(?<!\\)(?:(?:\.|\\[swdSWD]|\[[^\]]*\])[*+?]+|\.\.\.|[*|^$])")
_LEAST_PIECE_CHARS = 4
_DEFINES = re.compile(r"definition|declaration|declarator|_item|_spec|parameter|variant|signature")


class Demand(NamedTuple):
    kind: Literal["error", "text", "name"]
    text: str  # as the instruction is to give it
    parts: tuple[str, ...]  # an instruction that has all of these states it

    def is_stated_in(self, instruction: str) -> bool:
        if self.kind == "text":
            return all(_plain(part) in _plain(instruction) for part in self.parts)
        return all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", instruction) for part in self.parts)


@dataclass(frozen=True)
class Demands:
    tests: GradedCode
    fix: Sequence[Edited]
    in_base: Callable[[Collection[str]], Collection[str]]  # returns those of these words that the base has anywhere

    def unstated_in(self, instruction: str) -> list[Demand]:
        found = dict.fromkeys([*self._errors(), *self._texts(), *self._names()])
        return [demand for demand in found if not demand.is_stated_in(instruction)]

    def _errors(self) -> Iterator[Demand]:
        """An error that the fix only moves was the base's choice."""
        added, removed = Counter(map(text_of, self._new_names)), self._removed_words
        for name in self.tests.expected_errors:
            if added[name] > removed[name]:
                yield Demand("error", name, (name,))

    def _texts(self) -> Iterator[Demand]:
        """Gives the words that a test looks for or, where it has a whole message, the form that the fix fills in."""
        for form in self._new_strings:
            pieces = [piece for piece in map(str.strip, _PLACEHOLDER.split(form)) if piece]
            new = [piece for piece in pieces if _plain(piece) not in self._old_text]
            for literal in self.tests.strings if new else ():
                found = _match(literal, form, new)
                if found and any(_plain(part) not in self._old_text for part in found.parts):
                    yield found

    def _names(self) -> Iterator[Demand]:
        defined = {text_of(each) for each in self._new_names if _is_defined_there(each)}
        wanted = sorted(defined & self.tests.names)
        known = self.in_base(wanted) if wanted else ()
        yield from (Demand("name", name, (name,)) for name in wanted if name not in known)

    @cached_property
    def _new_nodes(self) -> list[Node]:
        return [node for file in self.fix for node in file.new_nodes]

    @cached_property
    def _new_names(self) -> list[Node]:
        return [node for node in self._new_nodes if node.type.endswith("identifier")]

    @cached_property
    def _new_strings(self) -> list[str]:
        wholes = (node for node in self._new_nodes if node.type in nodes.STRINGS or node.type == "concatenated_string")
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
    sought = [part.strip() for part in _WILDCARD.split(literal) if _is_telling(part.strip())]
    if sought and all(_has(form, part) for part in sought):
        return Demand("text", " … ".join(re.sub(r"\\(\W)", r"\1", part) for part in sought), tuple(sought))
    return None


def _has(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(_plain(part))}(?![a-z])", _plain(text)))


def _is_telling(piece: str) -> bool:
    return len(piece) >= _LEAST_PIECE_CHARS


def _shown(form: str) -> str:
    """What fills a place in the form is the fix's code, so only a plain name for it stays."""
    return _PLACEHOLDER.sub(
        lambda found: "{" + "".join(re.findall(r"\w{3,}(?=(?:![rs])?[})])", found[0])[-1:]) + "}", form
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
