"""Gives the functions of modules that are already loaded the code that their files have now.

That is the same as to import the files anew, if only the bodies of functions changed, and none of those ran on import.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import gc
import inspect
import os
import sys
from collections import defaultdict
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterable, Iterator, NamedTuple

from verifier.workspace import ROOT


class CannotSwap(Exception):
    """Only a new import would give what the changed file says."""


class _Span(NamedTuple):
    """A function that is inside no other. Its lines count from 0, and `end` is past the blank ones below it."""

    name: str
    owner: str  # its class, if it has one
    start: int
    body: int  # the first line below its signature and docstring
    end: int


class Project:
    """The workspace's code, as far as this process has loaded it."""

    def __init__(self, notes_lines: bool) -> None:
        self.notes_lines = notes_lines
        self.lines: set[str] = set()  # those of its functions that ran on import, as PATH:LINE
        self._called: set[tuple[str, int]] = set()
        self._files: dict[str, _File] = {}
        self._functions: dict[str, set[FunctionType]] = defaultdict(set)

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Watches the imports inside. The caller may freeze the garbage collector afterwards, but not meanwhile."""
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename.startswith(ROOT):
                self._functions[each.__code__.co_filename].add(each)
        for path in {path for path, _ in self._called} - self._files.keys():
            with contextlib.suppress(OSError):
                self._files[path] = _File(path)

    def expect_changes(self, paths: Iterable[str]) -> None:
        """Does once, before the forks, what each of them would need."""
        for path in self._files.keys() & paths:
            self._files[path].spans()

    def take_changes(self) -> None:
        for path, file in self._files.items():
            try:
                if os.stat(path).st_mtime_ns != file.time:
                    self._swap(file)
            except (OSError, SyntaxError, ValueError) as error:
                raise CannotSwap from error

    def _swap(self, file: _File) -> None:
        new_code, shifts = {}, []
        for span, body in file.changed_bodies():
            if (file.path, span.start + 1) in self._called:
                raise CannotSwap
            new_code[span.start + 1, span.name] = file.compiled(span, body)
            shifts.append((span.end, body.count(b"\n") - (span.end - span.body)))
        for function in self._functions[file.path]:
            old = function.__code__
            moved = sum(lines for below, lines in shifts if old.co_firstlineno > below)
            function.__code__ = _moved(new_code.get((old.co_firstlineno, old.co_name), old), moved)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if not code.co_filename.startswith(ROOT):
            return None
        self._called.add((code.co_filename, code.co_firstlineno if code.co_name != "<module>" else 0))
        return self._on_line if self.notes_lines and code.co_flags & inspect.CO_OPTIMIZED else None

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.lines.add(f"{frame.f_code.co_filename[len(ROOT) + 1 :]}:{frame.f_lineno}")
        return self._on_line


class _File:
    """A module's file, as it was when it was imported."""

    def __init__(self, path: str) -> None:
        self.path, self.time = path, os.stat(path).st_mtime_ns
        with open(path, "rb") as file:
            self._lines = file.readlines()
        self._spans: list[_Span] | None = None
        self._flags = 0

    def spans(self) -> list[_Span]:
        if self._spans is None:
            module = ast.parse(b"".join(self._lines))
            self._spans = sorted(self._spans_below(module, ""), key=lambda span: span.start)
            for node in module.body:
                for feature in node.names if isinstance(node, ast.ImportFrom) and node.module == "__future__" else ():
                    self._flags |= getattr(__future__, feature.name).compiler_flag
        return self._spans

    def changed_bodies(self) -> Iterator[tuple[_Span, bytes]]:
        """Finds each body in the new text by what lies between the bodies, which must be as it was."""
        with open(self.path, "rb") as file:
            new = file.read()
        spans = self.spans()
        starts, ends = [0, *(span.end for span in spans)], [*(span.body for span in spans), len(self._lines)]
        head, *gaps = (self._text(start, end) for start, end in zip(starts, ends))
        if not spans or not new.startswith(head) or not new.endswith(gaps[-1]):
            raise CannotSwap
        at = len(head)
        for span, gap in zip(spans, gaps):
            end = len(new) - len(gap) if span is spans[-1] else new.index(b"\n" + gap, at - 1) + 1
            if new[at:end] != self._text(span.body, span.end):
                yield span, new[at:end]
            at = end + len(gap)

    def compiled(self, span: _Span, body: bytes) -> CodeType:
        """Compiles the function by itself, on its own lines, and in a class of its owner's name."""
        is_indented = self._lines[span.start][:1].isspace()
        header = f"class {span.owner}:\n" if span.owner else "if True:\n" if is_indented else ""
        above = header.rjust(len(header) + span.start - bool(header), "\n").encode()
        tree = ast.parse(above + self._text(span.start, span.body) + body)
        holder: Any = tree.body[0] if header else tree
        if len(tree.body) != 1 or len(holder.body) != 1:
            raise CannotSwap
        module = compile(tree, self.path, "exec", self._flags, dont_inherit=True)
        return next(
            each for each in _code_in(module) if (each.co_name, each.co_firstlineno) == (span.name, span.start + 1)
        )

    def _spans_below(self, parent: ast.AST, owner: str) -> Iterator[_Span]:
        for node in ast.iter_child_nodes(parent):
            if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                if not isinstance(node, ast.expr):
                    yield from self._spans_below(node, node.name if isinstance(node, ast.ClassDef) else owner)
                continue
            first, end = node.body[0], node.end_lineno or 0
            if self._lines[first.lineno - 1][: first.col_offset].strip():
                continue  # the body is on the signature's line
            while end < len(self._lines) and not self._lines[end].strip():
                end += 1
            body = _first_line(first) if ast.get_docstring(node, clean=False) is None else first.end_lineno or 0
            yield _Span(node.name, owner, _first_line(node), body, end)

    def _text(self, start: int, end: int) -> bytes:
        return b"".join(self._lines[start:end])


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())]) - 1


def _code_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _code_in(each)


def _moved(code: CodeType, lines: int) -> CodeType:
    if not lines:
        return code
    inner = tuple(_moved(each, lines) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=inner)
