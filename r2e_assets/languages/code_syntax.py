"""How a language writes source code, as far as it takes to change what that does. Each language fills in a table."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import Grammar, field_of, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

TO_DO = "// TODO: not written yet"
_REPORTS = re.compile(r"(?i)(\w+\.)*_?(log(ger|ging)?|console)(\.|::)\w+|debug_assert\w*")
_LAYOUT = {"(", ")", ",", ":", ";", "->", "\n"}


@dataclass(frozen=True)
class CodeSyntax:
    grammar: Grammar
    failing: str  # a statement that fails whenever it is reached
    unwritten: Callable[[Node], list[str]]  # returns the lines of a body that is still to be written, for a function
    returning: str = "return {value};"
    raising: str = ""  # a statement that raises an {error} with a {message}, in a language that has exceptions
    empty: str = ""  # a statement that does nothing, where a block may not be without one
    negation: str = "!"
    truths: tuple[str, str] = ("true", "false")
    has_truthiness: bool = False  # a condition may be a value of any type
    annotations: tuple[str, ...] = ()  # the kinds of nodes that only a type checker reads
    unread: str = "(?!)"  # a pattern for the start of other code that never runs
    private_names: str = r"_\w+"
    private_functions: str = "(?!)"  # a pattern for the start of a function that is no part of the interface
    refuses_unused_imports: bool = False
    is_needed_to_build: Callable[[Node], bool] = lambda statement: False  # True only where that is plain to see

    def is_inert(self, node: Node) -> bool:
        """Tells whether the node has no part in what the code does: a comment, an annotation or an import."""
        if "comment" in node.type or node.type in self.annotations or node.type in nodes.IMPORTS:
            return True
        if node.type == "expression_statement":
            return nodes.is_docstring(node) or bool(re.match(self.unread, text_of(node)))
        return node.type.endswith(("_statement", "_definition")) and bool(re.match(self.unread, text_of(node)))

    def nodes_on(self, text: bytes, rows: Collection[int], with_logs: bool = False) -> Iterator[Node]:
        """Yields the nodes that lie on any of these lines, outer ones first. It leaves out what is inert."""
        wanted, todo = set(rows), [self.grammar.parse(text)]
        while todo:
            node = todo.pop()
            if (
                not wanted.isdisjoint(nodes.rows(node))
                and not self.is_inert(node)
                and (with_logs or not _is_a_log(node))
            ):
                yield node
                todo += reversed(node.named_children)

    def tokens_on(self, text: bytes, rows: Collection[int]) -> list[str]:
        """Returns the words and signs on these lines that bear on what the code does, each with its depth in blocks."""
        found = []
        for node in self.nodes_on(text, rows):
            is_whole = not node.child_count or node.type in nodes.STRINGS
            own = [node] if is_whole else [each for each in node.children if not each.is_named]
            for token in own if not node.parent or node.parent.type not in nodes.STRINGS else ():
                if token.type not in _LAYOUT and any(row in rows for row in nodes.rows(token)):
                    depth = sum("block" in each.type for each in nodes.ancestors(token))
                    word = nodes.string_content(token) if token.type in nodes.STRINGS else text_of(token)
                    found.append((token.start_byte, f"{depth} {word}"))
        return [token for _, token in sorted(found)]

    def functions_on(self, text: bytes, rows: Collection[int]) -> list[Node]:
        """Returns the outermost functions with a body that lie on any of these lines."""
        found: list[Node] = []
        for node in self.nodes_on(text, rows):
            body = field_of(node, "body") if node.type in nodes.FUNCTIONS else None
            if body and "block" in body.type and not (found and found[-1].end_byte >= node.end_byte):
                found.append(node)
        return found

    def as_body(self, function: Node, statement: str) -> tuple[int, int, str]:
        """Returns the edit that makes this statement the function's whole body."""
        body = field_of(function, "body") or function
        has_braces = text_of(body).startswith("{") and not self.empty
        return body.start_byte, body.end_byte, f"{{ {statement} }}" if has_braces else statement or self.empty


def _is_a_log(node: Node) -> bool:
    return node.type == "expression_statement" and bool(_REPORTS.fullmatch(nodes.callee(node.named_children[0])))
