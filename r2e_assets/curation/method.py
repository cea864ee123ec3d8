"""Tells the sentences that say how a change was made from those that say what it does."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from r2e_assets.evidence.variants import Edited
from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import descendants

if TYPE_CHECKING:
    from tree_sitter import Node

_SPAN = re.compile(r"`+([^`]{1,300})`+")
_LOOKS_LIKE_A_NAME = re.compile(r"\w*_\w+|[a-z]+[A-Z]\w*|[A-Z][a-z]+[A-Z]\w*")
_THE_CHANGE = (
    r"(?:(?:this|the) (?:commit|patch|change|pr|fix)|we|i|let's|this|instead,?|now|so|also|simply|just|to fix \w+,?) "
)
_STEPS = (
    r"us|switch|replac|mov|refactor|extract|renam|introduc|call|wrap|cast|reorder|rewrit|reimplement|extend"
    r"|guard|inline|swap|simplif|restructur|factor|delegat|initiali[sz]|stor|cach|iterat|compar"
)
_DEVICES = (
    r"checks?|guards?|helpers?|branch(?:es)?|look(?:ahead|behind)s?|conditions?|conditionals?|variables?|loops?"
    r"|early returns?|wrappers?|regex\w*|regular expressions?|sentinels?|try\W+except|if\W+(?:statement|else)"
)
_TELLS_HOW = re.compile(
    rf"(?i)^\W*(?:\w+(?:\(\w+\))?: )?(?:{_THE_CHANGE}){{0,3}}(?:{_STEPS})"
    r"(?:e|es|s|ed|y|ies|ied)? (?!of\b|cases?\b)"
    rf"|\b(?:add|remov|drop|chang|updat|extend|adjust|relax|tighten|narrow)\w* (?:\S+ ){{0,4}}(?:{_DEVICES})\b"
    r"|\b(?:the|my|our|this|a simple) (?:fix|solution|approach|implementation) (?:is|was|here|would|uses|adds)\b"
    r"|^\W*(?:solution|approach|implementation|root cause):"
    r"|\b(?:use|using|call|calling) \S*[_`(.]\S* (?:\S+ ){0,2}instead of\b|^\W*(?:\w+: )?make .* instead\W*$"
    r"|\binternally\b|\bunder the hood\b|\b(?:modif(?:y|ies)|sets?|assigns?) `*\w+(?:[._(]\w*)+\)?`* (?:\S+ ){0,4}to "
    r"|\buses? (?:the )?(?:correct|right|proper) `|\bto (?:use|call) `?[\w.]+\(\)|\bup ?front\b"
    r"|\bby (?:\w+ly |not |first |only |also )?\w+ing\b"
)
_ABOUT_TESTS = re.compile(
    r"(?i)\b(?:add|updat|includ|cover|extend|new)\w* (?:\S+ ){0,3}(?:tests?|test cases?|coverage)\b"
)
_IMPERATIVE = re.compile(
    r"(?!(?:After|As|At|Before|But|For|From|If|In|On|Once|Since|Until|When|Where|While|With|Without|Raise|Return) )"
    r"(?:(?:Also|Instead|Now|So),? [a-z]+|[A-Z][a-z]+)(?<!ed|ly|ng)(?<![^s]s) (?:the|an?|each|every|all|on|`+\S+) "
)
_BETWEEN_CLAUSES = re.compile(
    r",? (?=by \w+ing\b|by (?:\w+ly|not|only) )|,? (?:because|since|due to|and instead|to use) "
    r"|; | [\u2013\u2014-]+ |: "
)
_RESULT = re.compile(r", so (?:that )?| so that |, which (?:means|meant) (?:that )?")
_LEAST_CLAUSE_WORDS = 4


@dataclass(frozen=True)
class Method:
    fix: Sequence[Edited]
    needed: str  # the code of the hidden tests, whose names and strings an instruction may have
    judges_wording: bool  # the task is graded by behaviour, so no step that its author took is a part of it
    public: Collection[str] = ()  # more names that tests use
    is_shown: bool = False  # a reproduction follows the prose

    def without(self, sentence: str) -> str:
        """Returns the sentence, or else a clause of it that tells only the symptom, or else nothing."""
        if not self.is_told_by(sentence):
            return sentence
        first, result = _BETWEEN_CLAUSES.split(sentence)[0], _RESULT.split(sentence, maxsplit=1)[-1]
        ending = "." if sentence.endswith(".") else ""
        for clause in (first.rstrip(".") + ending, result[:1].upper() + result[1:]):
            is_whole = not clause.count("`") % 2 and clause.count("(") == clause.count(")")
            is_a_sentence = len(clause.split()) >= _LEAST_CLAUSE_WORDS and not re.match(
                r"(?i)(it|they|this|we) ", clause
            )
            if is_whole and is_a_sentence and not self.is_told_by(clause):
                return clause
        return ""

    def is_told_by(self, sentence: str) -> bool:
        if self.is_named_in(sentence) or any(map(self._is_quoted, _SPAN.findall(sentence))):
            return True
        if not self.judges_wording or not self._asked_for.isdisjoint(_words(sentence)):
            return False
        return bool(_TELLS_HOW.search(sentence) or _ABOUT_TESTS.search(sentence))

    def is_about_the_inside(self, sentence: str) -> bool:
        """Tells whether it names a function or a variable of the changed code that no hidden test file uses."""
        quoted = (word for span in _SPAN.findall(sentence) for word in re.findall(r"^\w+(?=$|\(\))", span))
        return not self._inner_names.isdisjoint([*quoted, *_LOOKS_LIKE_A_NAME.findall(sentence)])

    def is_an_order(self, sentence: str) -> bool:
        """Beside a reproduction, an imperative is not needed to tell the behaviour, and mostly tells a step."""
        return self.is_shown and bool(_IMPERATIVE.match(sentence))

    def is_named_in(self, text: str) -> bool:
        return not self._private_names.isdisjoint(re.findall(r"\w+", text))

    def _is_quoted(self, span: str) -> bool:
        code = _squeezed(span.removesuffix("()"))
        if len(code) < 3 or code in self._needed:
            return False
        if code in self._added and code not in self._old:
            return self.judges_wording or not re.fullmatch(r"[-\w.]+", code)
        return self.judges_wording and code in self._removed and not re.fullmatch(r"[-\w.]+", code)

    @cached_property
    def _private_names(self) -> set[str]:
        """Returns the private names that the fix touches and, if only behaviour counts, those that it makes up."""
        found = set()
        for file in self.fix:
            if not file.syntax:
                continue
            new = {text_of(node) for node in file.new_nodes if node.type.endswith("identifier")}
            made_up = new - file.old_words
            touched = new | {text_of(field_of(each, "name")) for each in file.functions} | _words(file.removed)
            private = re.compile(file.syntax.private_names).fullmatch
            found |= set(filter(private, touched if self.judges_wording else made_up))
            found |= set(filter(_LOOKS_LIKE_A_NAME.fullmatch, made_up if self.judges_wording else ()))
        return found - _words(self.needed)

    @cached_property
    def _asked_for(self) -> set[str]:
        """Returns the new names that the tests use. To add one of those is the task, and not a step towards it."""
        new = {word for file in self.fix for word in _words(file.added) - file.old_words}
        return set(filter(_LOOKS_LIKE_A_NAME.fullmatch, new & _words(self.needed)))

    @cached_property
    def _inner_names(self) -> set[str]:
        functions = [each for file in self.fix for each in file.functions]
        found = {text_of(node) for each in functions for node in descendants(each) if _is_defined(node)}
        found |= {
            text_of(field_of(each.parent, "name"))
            for each in functions
            if each.parent and each.parent.type in nodes.ASSIGNMENTS
        }
        found |= {
            nodes.callee(node).rpartition(".")[2]
            for file in self.fix
            for node in file.new_nodes
            if node.type in nodes.CALLS
        }
        used = (text_of(node) for file in self.fix for node in file.new_nodes if node.type.endswith("identifier"))
        found |= {
            name for name in used if _LOOKS_LIKE_A_NAME.fullmatch(name) and not name.endswith(("Error", "Warning"))
        }
        return found - _words(self.needed) - set(self.public)

    @cached_property
    def _added(self) -> str:
        return _squeezed(*(file.added for file in self.fix if file.syntax))

    @cached_property
    def _removed(self) -> str:
        return _squeezed(*(file.removed for file in self.fix if file.syntax))

    @cached_property
    def _old(self) -> str:
        return _squeezed(*(file.old.decode(errors="replace") for file in self.fix))

    @cached_property
    def _needed(self) -> str:
        return _squeezed(self.needed)


def _is_defined(name: Node) -> bool:
    return name.type.endswith("identifier") and name == field_of(name.parent or name, "name", "left")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _squeezed(*texts: str) -> str:
    return "".join("".join(texts).replace('"', "'").split())
