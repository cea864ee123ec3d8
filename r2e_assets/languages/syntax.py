"""Parses a file with tree-sitter, and reads the names that it defines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_SUMMARY_CHARS = 900
_MAX_DEPTH = 12
_NAME_FIELDS = ("name", "key", "left", "type")
_MEMBER_LISTS = ("field_declaration_list", "method_elem")


@dataclass(frozen=True)
class Definition:
    signature: str
    parameters: tuple[str, ...] = ()
    summary: str = ""


@dataclass(frozen=True)
class Grammar:
    """A language's node types."""

    loader: str  # module:function
    named: tuple[str, ...] = ()  # these define a name; what is found inside one is its member
    opaque: tuple[str, ...] = ()  # what is inside these is local

    def parse(self, text: bytes) -> Node:
        return _parse(self.loader, text)

    def definitions(self, text: str) -> dict[str, Definition]:
        return dict(self._walk(self.parse(text.encode()), "", 0))

    def _walk(self, parent: Node, prefix: str, depth: int) -> Iterator[tuple[str, Definition]]:
        for node in parent.named_children if depth < _MAX_DEPTH else ():
            inner = prefix
            if node.type in self.named and (name := _last_word(field_of(node, *_NAME_FIELDS))):
                receiver = _last_word(field_of(node, "receiver"))
                inner = f"{prefix}{receiver}.{name}." if receiver else f"{prefix}{name}."
                if node.type != "impl_item":
                    yield inner[:-1], _definition(node)
            if node.type not in self.opaque:
                yield from self._walk(node, inner, depth + 1)


@lru_cache(maxsize=32)  # several steps read each of a change's files
def _parse(loader: str, text: bytes) -> Node:
    from tree_sitter import Language, Parser

    module, _, function = loader.partition(":")
    return Parser(Language(getattr(import_module(module), function)())).parse(text).root_node


def _definition(node: Node) -> Definition:
    """The signature ends where the body or the value begins, since those are the solution."""
    value = field_of(node, "value", "right")
    function = value if value and field_of(value, "parameters", "parameter") else node
    kind = field_of(node, "type")
    members = [each for each in (kind.children if kind else ()) if each.type in _MEMBER_LISTS]
    body = field_of(function, "body") or value or next(iter(members), None)
    signature = (node.text or b"")[: body.start_byte - node.start_byte if body else None].decode(errors="replace")
    listed = field_of(function, "parameters")
    parameters = tuple(
        text_of(field_of(each, "name", "pattern") or each) for each in (listed.named_children if listed else ())
    )
    return Definition(signature.rstrip(" \t\n=:;,{"), parameters, summary_above(node))


def summary_above(node: Node) -> str:
    """Returns the prose of the comment above, without its examples and tags."""
    while node.parent and node.parent.parent and node.parent.start_point.row == node.start_point.row:
        node = node.parent
    lines: list[str] = []
    while (above := node.prev_named_sibling) and above.end_point.row >= node.start_point.row - 1:
        if "comment" in above.type:
            lines[:0] = text_of(above).splitlines()
        elif above.type != "attribute_item":
            break
        node = above
    text = "\n".join(re.sub(r"^\s*(//[/!]?|/\*+|\*(?!/))|\*/\s*$", "", line) for line in lines)
    prose = " ".join(re.split(r"(?m)^(?:\t|\s*(?:```|@|# ))", text)[0].split())
    return prose if len(prose) <= _MAX_SUMMARY_CHARS else prose[:_MAX_SUMMARY_CHARS].rpartition(". ")[0] + "."


def field_of(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _last_word(node: Node | None) -> str:
    """Returns `Stack` from `(s *Stack[T])`, and `parse` from `exports.parse`."""
    return "".join(re.findall(r"\w+", re.split(r"[<\[]", text_of(node))[0])[-1:])
