"""A stub is the base with the names that a fix adds, and none of their behaviour. Tests that need them then load."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from r2e_assets.languages.syntax import Grammar, field_of, text_of
from r2e_assets.languages.test_syntax import descendants

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = ("function_declaration", "method_declaration", "function_item")
_HEADERS = ("package_clause", "import_declaration", "inner_attribute_item")


def new_items(grammar: Grammar, old: str, new: str, body: str) -> str:
    """Returns the top-level items that only `new` has, with `body` as the body of each function."""
    known = grammar.definitions(old).keys()
    pieces, attributes = [], ""
    for node in grammar.parse(new.encode()).named_children:
        if node.type == "attribute_item":
            attributes += f"{text_of(node)}\n"
        elif node.type not in _HEADERS and "comment" not in node.type:
            pieces += [attributes + each for each in _new_parts(grammar, node, set(known), body)]
            attributes = ""
    return "".join(f"\n{piece}\n" for piece in pieces)


def _new_parts(grammar: Grammar, node: Node, known: set[str], body: str) -> Iterator[str]:
    names = grammar.definitions(text_of(node)).keys()
    members = field_of(node, "body") if node.type == "impl_item" else None
    if names and known.isdisjoint(names):
        yield _hollowed(node, body)
    elif members and not field_of(node, "trait"):
        header = text_of(node).partition("{")[0]
        for member in members.named_children:
            text = f"{header}{{ {_hollowed(member, body)} }}"
            if member.type in _FUNCTIONS and known.isdisjoint(grammar.definitions(text)):
                yield text


def _hollowed(node: Node, body: str) -> str:
    text, at, pieces = node.text or b"", node.start_byte, []
    for each in descendants(node):
        if each.type in _FUNCTIONS and (block := field_of(each, "body")) and block.start_byte >= at:
            pieces += [text[at - node.start_byte : block.start_byte - node.start_byte], body.encode()]
            at = block.end_byte
    return b"".join([*pieces, text[at - node.start_byte :]]).decode(errors="replace")
