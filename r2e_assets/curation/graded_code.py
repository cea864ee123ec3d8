"""Reads what the code of the fail-to-pass tests uses and expects."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.languages import nodes
from r2e_assets.languages.pins import pins_of
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import descendants

if TYPE_CHECKING:
    from tree_sitter import Node

_ERROR = re.compile(r"[A-Z]\w*(?:Error|Exception|Warning|Exit)|Err[A-Z]\w+")
_TAKES_A_NAME = re.compile(r"(?i)patch|attr$|spyOn|stub")
_TEXTS = {*nodes.STRINGS, "regex", "concatenated_string"}
_EXPECTS_AN_ERROR = re.compile(r"(?i).*(raises|warns|throw|rejects).*")
_CHECKS_A_TYPE = re.compile(r"(?i).*(raise|warn|throw|reject|instance|errors?\.(is|as)|errorIs).*")


@dataclass(frozen=True)
class GradedCode:
    tests: Sequence[HiddenTest]
    files: Sequence[TestFile]  # every hidden file that is code. What is new in them outside any test counts too
    unread: str = ""  # graded code that is in no test that could be parsed, such as an example in a comment

    @cached_property
    def names(self) -> set[str]:
        """Returns the names that must come from elsewhere."""
        found = [node for node in self._nodes if node.type.endswith("identifier")]
        own = {text_of(node) for node in found if _is_bound_there(node)}
        used = {text_of(node) for node in found if text_of(node) not in own}
        return used | self.members | self.mocked | set(re.findall(r"\w+", self.unread))

    @cached_property
    def mocked(self) -> set[str]:
        """Returns the names that strings give, as to `patch` or `getattr`."""
        calls = (node for node in self._nodes if node.type in nodes.CALLS and _TAKES_A_NAME.search(nodes.callee(node)))
        given = (
            nodes.string_content(each)
            for call in calls
            for each in nodes.arguments(call)[:2]
            if each.type in nodes.STRINGS
        )
        return {text.rpartition(".")[2] for text in given}

    @cached_property
    def text(self) -> str:
        outside = (each for file in self.files for each in _new_outside_tests(file) if not each.named_child_count)
        return "\n".join(map(text_of, [*map(_with_decorators, self.tests), *outside]))

    def most_arguments(self, function: str) -> int:
        """Returns the most that a call of it passes by position."""
        calls = (
            node
            for node in self._nodes
            if node.type in nodes.CALLS and re.split(r"\W", nodes.callee(node))[-1] == function
        )
        return max(
            (sum(each.type != "keyword_argument" for each in nodes.arguments(call)) for call in calls), default=0
        )

    @cached_property
    def members(self) -> set[str]:
        """Returns the names that follow a dot, or that name an argument or a field."""
        return {text_of(node) for node in self._nodes if node.type.endswith("identifier") and _is_a_member(node)} | set(
            re.findall(r"(?<=[.:])\w+", self.unread)
        )

    @cached_property
    def strings(self) -> list[str]:
        wholes = (node for node in self._nodes if node.type in _TEXTS)
        found = (node for node in wholes if node.parent and not _is_not_compared(node.parent))
        return list(dict.fromkeys(map(nodes.string_value, found)))

    @cached_property
    def new_strings(self) -> list[str]:
        """Returns those of the tests' own strings that the base lacks."""
        found = (
            each
            for test in self.tests
            for each in descendants(test.declared.node)
            if each.type in (*nodes.STRINGS, "concatenated_string") and test.file.is_new(each)
        )
        return [nodes.string_value(each) for each in found if each.parent and not _is_not_compared(each.parent)]

    @cached_property
    def new_errors(self) -> list[str]:
        """Returns the errors that are expected on lines which the base's tests lack."""
        return [name for test in self.tests for call in _new_error_checks(test) for name in _errors_in(call)]

    @cached_property
    def new_messages(self) -> list[str]:
        """Returns the messages that those must have, whether they stand in the check or in a variable."""
        found = []
        for test in self.tests:
            given = [
                field_of(each, "value") or each
                for call in _new_error_checks(test)
                for each in nodes.arguments(call)[1:2]
            ]
            assignments = (each for each in descendants(test.declared.node) if each.type in nodes.ASSIGNMENTS)
            values = {text_of(field_of(each, "left", "name")): field_of(each, "right", "value") for each in assignments}
            for node in (values.get(text_of(each)) or each for each in given):
                node = nodes.parts(node)[0] if node.type == "parenthesized_expression" else node
                if node.type in _TEXTS and test.file.is_new(node):
                    found.append(nodes.string_value(node))
        return found

    @cached_property
    def pinned_texts(self) -> list[str]:
        """Returns the new strings that a result must equal or hold."""
        slots = (
            (test, slot) for test in self.tests for pin in pins_of(test.declared, test.syntax) for slot in pin.slots
        )
        return [
            nodes.string_value(slot.node)
            for test, slot in slots
            if slot.kind in ("text", "part") and test.file.is_new(slot.node)
        ]

    @cached_property
    def expected_errors(self) -> list[str]:
        found = []
        for node in self._nodes:
            if node.type == "except_clause":
                found += re.findall(rf"\b(?:{_ERROR.pattern})", text_of(node).partition("\n")[0])
            elif node.type in nodes.CALLS and _CHECKS_A_TYPE.fullmatch(nodes.callee(node).rpartition(")")[2]):
                found += _errors_in(node)
        return list(dict.fromkeys(found))

    @cached_property
    def _nodes(self) -> list[Node]:
        found = [each for test in self.tests for each in descendants(_with_decorators(test))]
        return found + [each for file in self.files for each in _new_outside_tests(file)]


def _with_decorators(test: HiddenTest) -> Node:
    node = test.declared.node
    return node.parent if node.parent and node.parent.type == "decorated_definition" else node


def _new_outside_tests(file: TestFile) -> Iterator[Node]:
    todo, tests = [file.syntax.parse(file.text)], {test.start for test in file.tests}
    while todo:
        node = todo.pop()
        if file.is_new(node) and (not node.parent or node.start_byte not in tests):
            yield node
            todo += reversed(node.named_children)


def _new_error_checks(test: HiddenTest) -> list[Node]:
    calls = (each for each in descendants(test.declared.node) if each.type in nodes.CALLS and test.file.is_new(each))
    return [call for call in calls if _EXPECTS_AN_ERROR.fullmatch(nodes.callee(call).rpartition(")")[2])]


def _errors_in(call: Node) -> list[str]:
    given = (each for each in nodes.arguments(call) if each.type not in nodes.FUNCTIONS | nodes.CALLS)
    names = [text_of(each).rpartition(".")[2] for each in given]
    return [name for at, name in enumerate(names) if _ERROR.fullmatch(name) or _is_first_type(at, name, call)]


def _is_first_type(position: int, name: str, call: Node) -> bool:
    return position == 0 and name[:1].isupper() and name.isidentifier() and "aises" in nodes.callee(call)


def _is_not_compared(parent: Node) -> bool:
    return parent.type in ("concatenated_string", "assert_statement", "import_spec") or nodes.is_docstring(parent)


def _is_bound_there(name: Node) -> bool:
    parent = name.parent or name
    if parent.type in ("pattern_list", "tuple_pattern", "expression_list") and parent.parent:
        name, parent = parent, parent.parent
    is_a_target = name == field_of(parent, "name", "left", "pattern") and parent.type not in nodes.OPERATIONS
    is_foreign = parent.type in (*nodes.IMPORTS, "import_specifier", "scoped_identifier", "qualified_type")
    return (is_a_target and not is_foreign and not _is_a_member(name)) or parent.type.endswith("parameters")


def _is_a_member(name: Node) -> bool:
    parent = name.parent or name
    if parent.type in ("keyword_argument", "scoped_identifier", "qualified_type", "scoped_type_identifier"):
        return name == field_of(parent, "name")
    is_a_key = parent.type == "literal_element" and parent.parent and parent == field_of(parent.parent, "key")
    return bool(is_a_key) or name == field_of(parent, "attribute", "property", "field", "key")
