"""A reproduction for pytest."""

import ast
import math
import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from r2e_assets.core.templating import render
from r2e_assets.languages import nodes
from r2e_assets.languages.cheats import Subject
from r2e_assets.languages.python.cheats import with_code
from r2e_assets.languages.python.definitions import parse
from r2e_assets.languages.python.test_syntax import Table, tables
from r2e_assets.languages.reproducing import NAME, Reproducing
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, Edit, descendants, separator

if TYPE_CHECKING:
    from tree_sitter import Node

# A traceback's last lines. One that another error was raised from does not count.
_FAILURE = re.compile(
    r"(?m)^  (?:File |  ).*\n(?:\w+\.)*(\w+(?::.*(?:\n(?!\n?(?:[-_=]{3}|_ |During handling|The above)).*)*)?)"
    r"\n(?=[-_=]{3}|_ )|^E   (\w+Error: .*)"
)


def _one_case(test: Declared, position: int, count: int) -> list[Edit] | None:
    """Takes each `parametrize` away, and writes the case's values into the test. The lowest one varies slowest."""
    found = tables(test, follows_names=True)
    decorators = text_of(test.node.parent).partition("def ")[0] if test.start < test.node.start_byte else ""
    if "parametrize" not in decorators:
        return []
    if decorators.count("parametrize") != len(found) or math.prod(len(table.rows) for table in found) != count:
        return None
    values: dict[str, Node] = {}
    for table in found:
        position, row = divmod(position, len(table.rows))
        if len(table.rows[row]) != len(table.names):
            return None
        values |= dict(zip(table.names, table.rows[row], strict=True))
    return [*map(_without_decorator, found), _without_parameters(test, values), *_with_values(test, values)]


def _without_decorator(table: Table) -> Edit:
    return table.decorator.start_byte, (table.decorator.next_named_sibling or table.decorator).start_byte, ""


def _without_parameters(test: Declared, names: dict[str, Node]) -> Edit:
    listed = field_of(test.node, "parameters") or test.node
    kept = (text for text in map(text_of, nodes.parts(listed)) if re.split(r"\W", text)[0] not in names)
    return listed.start_byte, listed.end_byte, f"({', '.join(kept)})"


def _with_values(test: Declared, values: dict[str, Node]) -> Iterator[Edit]:
    """A value that is used once takes the place of its name. Any other is assigned first."""
    for name, value in values.items():
        uses = [each for each in descendants(test.body) if each.type == "identifier" and text_of(each) == name]
        uses = [each for each in uses if each.parent and each != field_of(each.parent, "name", "attribute")]
        is_plain = value.type in (*nodes.LITERALS, *nodes.COLLECTIONS, *nodes.CALLS, "identifier", "attribute")
        if len(uses) == 1 and is_plain and not nodes.enclosing(uses[0], nodes.STRINGS) and "\n" not in text_of(value):
            yield uses[0].start_byte, uses[0].end_byte, text_of(value)
        elif uses:
            yield test.body.start_byte, test.body.start_byte, f"{name} = {text_of(value)}{separator(test)}"


def _special_case(subject: Subject, code: str) -> dict[str, str]:
    """Has the changed functions look their arguments up among those that the reproduction writes out."""
    answers = {}
    for node in ast.walk(parse(code) or ast.Pass()):
        match node:
            case (
                ast.Compare(left=ast.Call() as call, ops=[ast.Eq() | ast.Is()], comparators=[expected])
                | ast.Call(args=[ast.Call() as call, expected])
            ):
                given = [*call.args, *(each.value for each in call.keywords)]
                if given and all(map(_is_literal, [*given, expected])):
                    answers[repr(list(map(ast.literal_eval, given)))] = ast.unparse(expected)
    if not answers:
        return {}
    return with_code(subject, render(__package__, "cheats/special_case.py.txt", answers=ascii(answers)), True)


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except ValueError, TypeError:
        return False
    return True


REPRODUCING = Reproducing(
    path=lambda path: posixpath.join(posixpath.dirname(path), f"test_{NAME}.py"),
    test_name=f"test_{NAME}_{{number}}",
    failures=lambda log: ["".join(found) for found in _FAILURE.findall(log)],
    sets_up=r"(?i)from __future__|pytestmark\b|@.*autouse|(@classmethod\s+)?(async )?def (async)?(set_?up|tear_?down)",
    one_case=_one_case,
    recorder=('r2e_seen("{key}", ', ")"),
    special_case=_special_case,
)
