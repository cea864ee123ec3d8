"""Finds what a test pins: the places where other text would make it fail for any code that passes it now.

Only an assertion that always runs counts. One inside a condition, a `try` or a callback may not, under another fix.
"""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from r2e_assets.languages import nodes
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, TestSyntax, descendants

if TYPE_CHECKING:
    from tree_sitter import Node

SWALLOWS = re.compile(r"(?i)raises|suppress|catch(?!_warnings)|exitstack")
_HOLDERS = nodes.COLLECTIONS | nodes.WRAPPERS | nodes.PAIRS
_OTHER_TRUTH = {"True": "False", "False": "True", "true": "false", "false": "true"}


class Slot(NamedTuple):
    """A range of a test that other text can fill."""

    # A `number` or `text` is pinned exactly. A `part` must only be found in the result, so only nonsense is safe there.
    # A `choice` has its few alternatives listed. A `nothing`, such as None, has no other value of its type.
    kind: Literal["number", "text", "part", "choice", "nothing"]
    node: Node
    choices: tuple[str, ...] = ()


class Pin(NamedTuple):
    slots: list[Slot]  # one, or else one for each of the test's cases
    assertion: Node
    is_for_cases: bool = False


def pins_of(test: Declared, syntax: TestSyntax) -> list[Pin]:
    return list(_Reader(test, syntax).statement(test.body))


class Expected(NamedTuple):
    """A whole value that a test expects, as it is written, or an error with its message. A bare truth has neither."""

    value: str = ""
    error: str = ""


def expected_of(test: Declared, syntax: TestSyntax) -> list[Expected]:
    reader, found = _Reader(test, syntax), {}
    for pin in reader.statement(test.body):
        for slot in pin.slots:
            if reader.is_call(pin.assertion, syntax.expects_error):
                found[pin.assertion] = _expected_error(pin.assertion)
            elif slot.kind == "choice" and slot.node.type not in nodes.BOOLEANS:
                found[slot.node] = Expected()
            else:
                whole = whole_value(slot.node)
                found[whole] = Expected(text_of(whole))
    return list(found.values())


def whole_value(literal: Node) -> Node:
    """Returns the list, map or sum that a literal is a part of. It stops below a row of a table of cases."""
    above = list(itertools.takewhile(lambda each: each.type in _HOLDERS, nodes.ancestors(literal)))
    if above and nodes.enclosing(above[-1], ("decorator",)):
        is_row_a_call = text_of(field_of(nodes.enclosing(above[-1], nodes.CALLS) or literal, "function")).endswith(
            "param"
        )
        above = above if is_row_a_call else above[:-2]
    return above[-1] if above else literal


def _expected_error(call: Node) -> Expected:
    given = [field_of(each, "value") or each for each in nodes.arguments(call)]
    error = next((text_of(each) for each in given if re.fullmatch(r"(\w+\.)*[A-Z]\w+", text_of(each))), "Error")
    messages = (nodes.string_content(each) for each in given if each.type in (*nodes.STRINGS, "regex"))
    message = re.sub(r"\\(\W)|^\^|\$$", r"\1", next(messages, ""))
    return Expected(json.dumps(message), error.rpartition(".")[2])


@dataclass(frozen=True)
class _Reader:
    test: Declared
    syntax: TestSyntax

    def statement(self, node: Node) -> Iterator[Pin]:
        if node.type in nodes.SEQUENCES:
            for child in node.named_children:
                yield from self.statement(child)
                if self._may_leave(child):
                    return
        elif node.type == "with_statement":
            header = node.named_children[0]
            for call in (each for each in descendants(header) if each.type in nodes.CALLS):
                yield from self._call(call) if self.is_call(call, self.syntax.expects_error) else ()
            if not SWALLOWS.search(text_of(header)):
                yield from self.statement(node.named_children[-1])
        elif node.type in nodes.LOOPS and self._is_over_a_table(node):
            yield from self.statement(field_of(node, "body") or node.named_children[-1])
        elif node.type == "assert_statement":
            yield from self._claim(node.named_children[0], True, node)
        elif self._fails_if(node):
            yield from self._claim(field_of(node, "condition") or node, False, node)
        elif node.type in nodes.CALLS:
            yield from self._call(node)

    def _call(self, call: Node) -> Iterator[Pin]:
        syntax, arguments = self.syntax, nodes.arguments(call)
        values = [each for each in arguments if text_of(each) not in ("t", "tb")]
        if self.is_call(call, syntax.runs_subtest) and arguments and (body := field_of(arguments[-1], "body")):
            yield from self.statement(body)
        elif self.is_call(call, syntax.asserts_equal):
            is_chained = ")." in "".join(nodes.callee(call).split())
            yield from (pin for each in values[: 1 if is_chained else 2] for pin in self._value(each, call))
        elif self.is_call(call, syntax.asserts_part):
            yield from (pin for each in values[:2] for pin in self._value(each, call, is_part=True))
        elif self.is_call(call, syntax.asserts_true) and values:
            yield from self._claim(values[0], True, call)
        else:
            if self.is_call(call, syntax.expects_error) and values:
                yield from self._error(call, values)
            name = field_of(call, "function")
            name = name and (field_of(name, "attribute", "property", "field") or name)
            if name and text_of(name) in syntax.opposites:
                yield Pin([Slot("choice", name, (syntax.opposites[text_of(name)],))], call)

    def _error(self, call: Node, values: list[Node]) -> Iterator[Pin]:
        for value in values[1:2]:
            message = field_of(value, "value") or value
            if message.type in (*nodes.STRINGS, "regex") and not re.search(r"[|\[]|\)[?*{]", text_of(message)):
                yield Pin([Slot("part", message)], call)
        if text_of(values[0]).endswith(("Error", "Warning")) and self.syntax.other_errors:
            others = tuple(each for each in self.syntax.other_errors if each != text_of(values[0]))
            yield Pin([Slot("choice", values[0], others[:1])], call)

    def _claim(self, node: Node, holds: bool, assertion: Node) -> Iterator[Pin]:
        """Reads an expression that the test needs to be true, or else to be false."""
        pins = list(self._comparison(node, holds, assertion))
        negated = f"{self.syntax.negation}({text_of(node)})"
        if node.type == "parenthesized_expression":
            negated = f"({negated})"
        yield from pins or [Pin([Slot("choice", node, (negated,))], assertion)]

    def _comparison(self, node: Node, holds: bool, assertion: Node) -> Iterator[Pin]:
        operands = [each for each in node.named_children if "comment" not in each.type]
        sign = " ".join(text_of(each) for each in node.children if not each.is_named)
        if node.type == "parenthesized_expression" or (sign in ("not", "!") and len(operands) == 1):
            yield from self._comparison(operands[0], holds == (sign == "( )"), assertion)
        elif node.type in nodes.OPERATIONS and sign in (("and", "&&") if holds else ("or", "||")):
            yield from (pin for each in operands for pin in self._comparison(each, holds, assertion))
        elif node.type in nodes.OPERATIONS and sign in (("==", "===", "is") if holds else ("!=", "!==")):
            yield from (pin for each in operands for pin in self._value(each, assertion))
        elif node.type in nodes.OPERATIONS and sign == ("in" if holds else "not in"):
            yield from self._value(operands[0], assertion, is_part=True)
        elif holds and self.is_call(node, self.syntax.is_equal):
            yield from (pin for each in nodes.arguments(node)[:2] for pin in self._value(each, assertion))
        elif holds and self.is_call(node, self.syntax.has_part):
            yield from (
                pin for each in nodes.arguments(node)[-1:] for pin in self._value(each, assertion, is_part=True)
            )

    def _value(self, node: Node, assertion: Node, is_part: bool = False) -> Iterator[Pin]:
        """Reads one side of a comparison: a literal, a variable that holds one, or a column of a table."""
        name = field_of(node, "field") if node.type == "selector_expression" else node
        if self.is_call(node, self.syntax.keeps_value) and [each.type for each in nodes.arguments(node)] == [
            "identifier"
        ]:
            yield from self._value(nodes.arguments(node)[0], assertion, is_part)
        elif not name or "identifier" not in name.type:
            yield from (Pin([slot], assertion) for slot in self._slots(node, is_part))
        elif not self._is_only_compared(node, assertion):
            return
        elif name != node:
            cells = (each for each in descendants(self.test.body) if each.type == "keyed_element")
            for cell in (each for each in cells if text_of(each.named_children[0]) == text_of(name)):
                yield from (Pin([slot], assertion) for slot in self._slots(cell, is_part))
        elif value := self._assigned(node):
            yield from (Pin([slot], assertion) for slot in self._slots(value, is_part))
        elif slots := self._one_for_each_case(text_of(name), is_part):
            yield Pin(slots, assertion, is_for_cases=True)

    def _one_for_each_case(self, name: str, is_part: bool) -> list[Slot]:
        cases = (list(self._slots(value, is_part)) for value in self.syntax.cases(self.test, name))
        return [min(reversed(slots), key=lambda slot: slot.kind in ("choice", "nothing")) for slots in cases if slots]

    def _slots(self, node: Node, is_part: bool) -> Iterator[Slot]:
        inner: list[Node] = []
        if node.type in nodes.STRINGS:
            yield Slot("part" if is_part else "text", node)
        elif node.type in nodes.NUMBERS and not is_part:
            yield Slot("number", node)
        elif node.type in nodes.BOOLEANS and not is_part:
            yield Slot("choice", node, (_OTHER_TRUTH[text_of(node)],))
        elif node.type in nodes.NOTHINGS and not is_part:
            yield Slot("nothing", node)
        elif node.type in nodes.PAIRS:
            inner = node.named_children[-1:]
        elif node.type in nodes.WRAPPERS or (node.type in nodes.COLLECTIONS and (not is_part or "string" in node.type)):
            inner = [each for each in node.named_children if each != field_of(node, "type")]
        elif node.type in nodes.OPERATIONS and text_of(field_of(node, "operator")) == "+":
            inner = node.named_children
        elif self.is_call(node, self.syntax.keeps_value):
            receiver = field_of(field_of(node, "function") or node, "value")
            inner = nodes.arguments(node)[:1] or ([receiver] if receiver else [])
        for each in inner:
            yield from self._slots(each, is_part)

    def _assigned(self, use: Node) -> Node | None:
        """Returns the value that the variable was last given, if that was not under a condition."""
        last = None
        for node in descendants(self.test.body):
            if node.type in nodes.ASSIGNMENTS and node.end_byte <= use.start_byte:
                last = node if text_of(field_of(node, "left", "name", "pattern")) == text_of(use) else last
        block = last
        while block and "block" not in block.type:
            block = block.parent
        return field_of(last, "right", "value") if last and block and block.end_byte >= use.end_byte else None

    def _is_only_compared(self, use: Node, assertion: Node) -> bool:
        """A value that is an input before it is compared may change the result, which another fix could then match."""
        syntax = self.syntax
        harmless = [syntax.asserts_equal, syntax.asserts_part, syntax.is_equal, syntax.has_part, syntax.fails]
        harmless.append("len|repr")
        for node in descendants(self.test.body):
            if node.type != use.type or node.text != use.text or node.start_byte >= assertion.end_byte:
                continue
            parent = node.parent
            while parent and parent.type in ("expression_list", "argument_list", "arguments", "reference_expression"):
                parent = parent.parent
            if not parent or parent.type in ("comparison_operator", "interpolation", "template_substitution"):
                continue
            is_target = parent.type in nodes.ASSIGNMENTS and node.end_byte <= parent.named_children[0].end_byte
            is_compared = parent.type == "binary_expression" and "=" in text_of(field_of(parent, "operator"))
            if not (is_target or is_compared or any(self.is_call(parent, each) for each in harmless)):
                return False
        return True

    def _is_over_a_table(self, loop: Node) -> bool:
        """A loop over a result might not run at all."""
        table = field_of(loop, "right", "value") or field_of(loop.named_children[0], "right")
        table = self._assigned(table) if table and table.type == "identifier" else table
        while table and table.type in nodes.WRAPPERS and table.named_child_count == 1:
            table = table.named_children[0]
        return bool(
            table and table.type in nodes.COLLECTIONS and re.search(r"\w", text_of(field_of(table, "body") or table))
        )

    def _fails_if(self, node: Node) -> bool:
        outcome = field_of(node, "consequence")
        if node.type not in nodes.CONDITIONS or not outcome:
            return False
        while outcome.type in nodes.SEQUENCES and outcome.named_children:
            outcome = outcome.named_children[0]
        return bool(re.match(self.syntax.fails, text_of(outcome)))

    def _may_leave(self, node: Node) -> bool:
        """Tells whether the statements after this one may be passed over, in a test that does not fail."""
        if node.type in nodes.FUNCTIONS or (self._fails_if(node) and not field_of(node, "alternative")):
            return False
        return bool(nodes.EXITS.match(node.type)) or any(map(self._may_leave, node.named_children))

    def is_call(self, node: Node, pattern: str) -> bool:
        return node.type in nodes.CALLS and bool(re.fullmatch(pattern, "".join(nodes.callee(node).split())))
