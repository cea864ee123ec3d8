"""A hidden test file as it is parsed, and the tests in it."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from r2e_assets.languages import nodes
from r2e_assets.languages.test_syntax import Declared, TestSyntax

if TYPE_CHECKING:
    from tree_sitter import Node


@dataclass(frozen=True)
class TestFile:
    __test__ = False

    path: str
    text: bytes
    syntax: TestSyntax
    old: bytes  # as the base has it
    new_lines: Collection[int]  # counted from 0: those that the base does not have, and all of a new test
    failing_lines: Collection[int] = ()  # those that the log names, of the run without the fix

    @classmethod
    @lru_cache(maxsize=16)  # several steps ask for each of a change's files
    def of(cls, path: str, text: bytes, old: str, syntax: TestSyntax) -> Self:
        known = set(map(str.strip, old.split("\n")))
        new_lines = {row for row, line in enumerate(text.decode().split("\n")) if line.strip() not in known}
        words = set(re.findall(r"\w+", old))
        added = (
            test for test in syntax.tests_in(text) if test.name not in (words if test.name.isidentifier() else old)
        )
        new_lines.update(row for test in added for row in nodes.rows(test.node))
        return cls(path, text, syntax, old.encode(), new_lines)

    @cached_property
    def tests(self) -> list[Declared]:
        return self.syntax.tests_in(self.text)

    def with_failures(self, log: str) -> Self:
        numbers = re.findall(rf"""{re.escape(posixpath.basename(self.path))}(?::|", line )(\d+)""", log)
        return replace(self, failing_lines={int(number) - 1 for number in numbers})

    def is_new(self, node: Node) -> bool:
        return any(row in self.new_lines for row in nodes.rows(node))

    def is_failing(self, node: Node) -> bool:
        return any(row in self.failing_lines for row in nodes.rows(node))


class HiddenTest(NamedTuple):
    file: TestFile
    declared: Declared
    ids: list[str]  # those of its cases that were asked for; none if its name is made at run time

    @property
    def syntax(self) -> TestSyntax:
        return self.file.syntax
