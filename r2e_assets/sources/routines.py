"""The functions of a source file, in any language."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from r2e_assets.evidence.variants import Edited
from r2e_assets.languages import nodes
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import descendants

if TYPE_CHECKING:
    from tree_sitter import Node

_OWNERS = {"class_definition", "class_declaration", "impl_item", "trait_item", "mod_item"}


@dataclass(frozen=True, eq=False)
class Routine:
    """A function with a name. One that has none counts as a part of the function around it."""

    path: str
    source: bytes  # of the whole file
    syntax: CodeSyntax
    node: Node
    body: Node
    names: tuple[str, ...]  # from the outermost class or function to its own
    inner: list[Routine]

    @property
    def name(self) -> str:
        return ".".join(self.names)

    @cached_property
    def own_rows(self) -> list[int]:
        """Returns the lines of its body, counted from 0, without those of the named functions inside."""
        taken = {row for each in self.inner for row in nodes.rows(each.body)}
        return [row for row in nodes.rows(self.body) if row not in taken]

    @cached_property
    def rows_of_code(self) -> set[int]:
        """Returns the lines on which a statement or an expression begins: not those inside a string or a comment."""
        found = (each for each in descendants(self.body) if each.type not in nodes.STRINGS)
        return {part.start_point.row for each in found for part in nodes.parts(each)}


def routines_in(source: Mapping[str, bytes]) -> list[Routine]:
    """Leaves out the tests that a language keeps inside its source files."""
    found: list[Routine] = []
    for file in (Edited(path, b"", text) for path, text in source.items()):
        if file.syntax and not (root := file.syntax.grammar.parse(file.new)).has_error:
            found += _with_inner(_below(file, file.syntax, root, ()))
    return found


def _below(file: Edited, syntax: CodeSyntax, parent: Node, names: tuple[str, ...]) -> list[Routine]:
    found, todo = [], [(each, names) for each in reversed(parent.named_children)]
    while todo:
        node, above = todo.pop()
        if not node.named_child_count or node.start_point.row in file.test_rows or syntax.is_inert(node):
            continue
        body = field_of(node, "body") if node.type in nodes.FUNCTIONS else None
        if body and "block" in body.type and (own := _names_of(node)):
            inner = _below(file, syntax, body, (*above, *own))
            found.append(Routine(file.path, file.new, syntax, node, body, (*above, *own), inner))
        else:
            owner = _last_word(field_of(node, "name", "type")) if node.type in _OWNERS else ()
            todo += [(each, (*above, *owner)) for each in reversed(node.named_children)]
    return found


def _with_inner(routines: list[Routine]) -> Iterator[Routine]:
    for each in routines:
        yield each
        yield from _with_inner(each.inner)


def _names_of(function: Node) -> tuple[str, ...]:
    """A function that is a value has the name that it is given. A method of Go's has its receiver's type too."""
    holder = function.parent if function.parent and function.parent.type in (*nodes.ASSIGNMENTS, "pair") else None
    name = field_of(function, "name") or (holder and field_of(holder, "name", "left", "key"))
    return (*_last_word(field_of(function, "receiver")), *_last_word(name)) if name else ()


def _last_word(node: Node | None) -> tuple[str, ...]:
    return tuple(re.findall(r"[\w$]+", re.split(r"[<\[]", text_of(node))[0])[-1:])
