"""Derives wrong fixes from the gold patch. These are pure functions of its files' text: none runs anything."""

import difflib
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from r2e_assets.core.records import Splice, spliced
from r2e_assets.core.stage_records import Survivor
from r2e_assets.languages import language_of_file, nodes
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.mutations import mutations
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Edit, descendants

if TYPE_CHECKING:
    from tree_sitter import Node

LEAVE_OUT_HUNK = "leave_out_hunk"
_CONTEXT_LINES = 3
_MAX_DIFF_CHARS = 2000


class Hunk(NamedTuple):
    old: range  # lines, counted from 0
    new: range


@dataclass(frozen=True)
class Edited:
    """One file of a change."""

    path: str
    old: bytes
    new: bytes

    @cached_property
    def syntax(self) -> CodeSyntax | None:
        syntax_of = language_of_file(self.path).code_syntax
        return syntax_of(self.path) if syntax_of else None

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Returns the runs of changed lines that bear on what the code does."""
        return [hunk for hunk in self._changed_lines if not self.syntax or self._changes_behaviour(self.syntax, hunk)]

    @cached_property
    def new_rows(self) -> set[int]:
        return {row for hunk in self.hunks for row in hunk.new if row not in self.test_rows}

    @cached_property
    def new_nodes(self) -> list[Node]:
        return list(self.syntax.nodes_on(self.new, self.new_rows)) if self.syntax else []

    @cached_property
    def private_names(self) -> set[str]:
        """Returns the private names that the change makes up, and those of the private functions that it changes."""
        new = {text_of(node) for node in self.new_nodes if node.type.endswith("identifier")} - self.old_words
        names = new | {text_of(field_of(each, "name")) for each in self.functions}
        return {name for name in names if self.syntax and re.fullmatch(self.syntax.private_names, name)}

    @cached_property
    def old_words(self) -> set[str]:
        return set(re.findall(r"\w+", self.old.decode(errors="replace")))

    @cached_property
    def new_strings(self) -> list[Node]:
        """Has those that are only logged too, since a test may read the log."""
        changed = {row for hunk in self._changed_lines for row in hunk.new} - self.test_rows
        found = self.syntax.nodes_on(self.new, changed, with_logs=True) if self.syntax else ()
        return [node for node in found if node.type in nodes.STRINGS or node.type == "concatenated_string"]

    @cached_property
    def added(self) -> str:
        return _text_of_rows(self.new, sorted(self.new_rows))

    @cached_property
    def removed(self) -> str:
        return _text_of_rows(self.old, [row for hunk in self.hunks for row in hunk.old])

    @cached_property
    def functions(self) -> list[Node]:
        """Returns the changed functions, as they are with the fix."""
        rows = self.new_rows | {max(hunk.new.start - 1, 0) for hunk in self.hunks if not hunk.new}
        return self.syntax.functions_on(self.new, rows - self.test_rows) if self.syntax else []

    @cached_property
    def _changed_lines(self) -> list[Hunk]:
        matcher = difflib.SequenceMatcher(None, self.old.split(b"\n"), self.new.split(b"\n"))
        return [Hunk(range(a, b), range(c, d)) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]

    def _changes_behaviour(self, syntax: CodeSyntax, hunk: Hunk) -> bool:
        if hunk.new and self.test_rows.issuperset(hunk.new):
            return False
        return syntax.tokens_on(self.old, hunk.old) != syntax.tokens_on(self.new, hunk.new)

    @cached_property
    def test_rows(self) -> set[int]:
        """Returns the lines of the tests that the language keeps inside a source file."""
        if not self.syntax or not language_of_file(self.path).split_inline:
            return set()
        items = self.syntax.grammar.parse(self.new).named_children
        marked = (item for above, item in itertools.pairwise(items) if re.match(r"#\[.*\btest\b", text_of(above)))
        return {row for item in marked for row in nodes.rows(item)}


class Variant(NamedTuple):
    """The gold patch, with a range of one file's bytes replaced."""

    operator: str
    file: Edited
    start: int
    end: int
    replacement: bytes
    rows: Sequence[int]  # only a test that runs one of these lines can notice. With none, any test may

    @property
    def text(self) -> bytes:
        return self.file.new[: self.start] + self.replacement + self.file.new[self.end :]

    @property
    def line(self) -> int:
        return self.file.new.count(b"\n", 0, self.start) + 1

    def is_well_formed(self) -> bool:
        grammar = self.file.syntax and self.file.syntax.grammar
        return not grammar or grammar.parse(self.file.new).has_error or not grammar.parse(self.text).has_error

    def as_survivor(self) -> Survivor:
        source, first = self.file.new, self.file.new.rfind(b"\n", 0, self.start) + 1
        ends_a_line = self.operator == LEAVE_OUT_HUNK
        head, tail = source[first : self.start], b"" if ends_a_line else source[self.end :].partition(b"\n")[0]
        sides = {"-": head + source[self.start : self.end] + tail, "+": head + self.replacement + tail}
        lines = [sign + line for sign, text in sides.items() for line in text.decode(errors="replace").splitlines()]
        diff = "\n".join(lines)[:_MAX_DIFF_CHARS]
        return Survivor(operator=self.operator, path=self.file.path, line=self.line, diff=diff)


def wrong_fixes(files: Sequence[Edited]) -> list[Variant]:
    """Returns them in a fixed order, in which the first few already have many different operators."""
    rng, by_operator = random.Random(0), defaultdict(list)
    for variant in (each for file in files for each in _mutants(file)):
        by_operator[variant.operator].append(variant)
    groups = [rng.sample(group, len(group)) for group in rng.sample(list(by_operator.values()), len(by_operator))]
    without_a_hunk = [each for file in files for each in _without_a_hunk(file)]
    hunks = rng.sample(without_a_hunk, len(without_a_hunk)) if len(without_a_hunk) > 1 else []
    mutants = _in_turn(groups)
    return _in_turn([hunks, mutants[::2], mutants[1::2]])


def bodies(file: Edited, statement: str) -> list[Edit]:
    """Returns the edits that make this statement the body of each changed function that does work."""
    return [file.syntax.as_body(each, statement) for each in file.functions if file.syntax and _does_work(each)]


def with_bodies(file: Edited, statement: str) -> bytes:
    return spliced(file.new, (Splice.of(*edit) for edit in bodies(file, statement)))


def _does_work(function: Node) -> bool:
    """A constant is the right fix for a function that only gives one."""
    statements = [each for each in nodes.parts(field_of(function, "body")) if not nodes.is_docstring(each)]
    only_fails = len(statements) == 1 and statements[0].type in ("raise_statement", "throw_statement")
    return not only_fails and any("identifier" in each.type for part in statements for each in descendants(part))


def _mutants(file: Edited) -> Iterator[Variant]:
    seen = set()
    for operator, node, text in mutations(file.new, file.syntax, file.new_rows) if file.syntax else ():
        if (node.byte_range, text) not in seen:
            seen.add((node.byte_range, text))
            statement = next((each for each in (node, *nodes.ancestors(node)) if each.type.endswith("statement")), None)
            rows = nodes.rows(statement) if statement and nodes.enclosing(statement, nodes.FUNCTIONS) else ()
            yield Variant(operator, file, node.start_byte, node.end_byte, text.encode(), rows)


def _without_a_hunk(file: Edited) -> Iterator[Variant]:
    """As in a diff, changes that are a few lines apart make one hunk."""
    joined: list[Hunk] = []
    for hunk in file.hunks:
        if joined and hunk.new.start - joined[-1].new.stop <= 2 * _CONTEXT_LINES:
            last = joined.pop()
            hunk = Hunk(range(last.old.start, hunk.old.stop), range(last.new.start, hunk.new.stop))
        joined.append(hunk)
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", text) for text in (file.old, file.new))
    for hunk in joined:
        start, end = (sum(map(len, new[:row])) for row in (hunk.new.start, hunk.new.stop))
        bodies = (nodes.rows(field_of(function, "body") or function) for function in file.functions)
        rows = next((body for body in bodies if body.start <= hunk.new.start and hunk.new.stop <= body.stop), ())
        yield Variant(LEAVE_OUT_HUNK, file, start, end, b"".join(old[hunk.old.start : hunk.old.stop]), rows)


def _text_of_rows(text: bytes, rows: Sequence[int]) -> str:
    lines = text.decode(errors="replace").split("\n")
    return "\n".join(lines[row] for row in rows)


def _in_turn(groups: Sequence[Sequence[Variant]]) -> list[Variant]:
    return [each for turn in itertools.zip_longest(*groups) for each in turn if each]
