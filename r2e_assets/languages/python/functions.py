"""A module's functions, and the module with one's body taken out."""

import ast
from dataclasses import dataclass
from functools import lru_cache

from r2e_assets.core.files import digest
from r2e_assets.languages.python.definitions import parse
from r2e_assets.languages.python.modules import Module


@dataclass(frozen=True)
class Function:
    module: Module
    node: ast.FunctionDef
    lines: list[bytes]  # of the whole file

    @property
    def key(self) -> str:
        """Returns a key that stays the same when the function or its neighbours are edited."""
        return digest(self.module.path, self.node.name)[:12]

    @property
    def doc(self) -> str:
        return ast.get_docstring(self.node) or ""

    @property
    def statements(self) -> list[ast.stmt]:
        return self.node.body[ast.get_docstring(self.node) is not None :]

    @property
    def body(self) -> slice:
        """Returns its lines, with the comments at either end, which tell the method too."""
        first = self.statements[0]
        start = min(each.lineno for each in [first, *getattr(first, "decorator_list", [])]) - 1
        end = self.node.end_lineno or 0
        floor = (self.node.body[0].end_lineno or 0) if first is not self.node.body[0] else self.node.lineno
        while start > floor and self.lines[start - 1].strip()[:1] in (b"", b"#"):
            start -= 1
        for number, line in enumerate(self.lines[end:], end + 1):
            if line.strip() and not (line[:1].isspace() and line.strip().startswith(b"#")):
                break
            end = number if line.strip() else end
        return slice(start, end)

    @property
    def has_own_lines(self) -> bool:
        """Tells whether there is a body that does not share a line with the signature or the docstring."""
        return any(not self.lines[each.lineno - 1][: each.col_offset].strip() for each in self.statements[:1])

    @property
    def stub_line(self) -> bytes:
        line = self.lines[self.statements[0].lineno - 1]
        return line[: self.statements[0].col_offset] + b"raise NotImplementedError" + line[len(line.rstrip(b"\r\n")) :]

    def stubbed_file(self) -> bytes:
        return b"".join([*self.lines[: self.body.start], self.stub_line, *self.lines[self.body.stop :]])

    def text(self, stubbed: bool = False) -> str:
        body = [self.stub_line] if stubbed else self.lines[self.body]
        lines = [*self.lines[self.node.lineno - 1 : self.body.start], *body]
        return b"".join(lines).decode(errors="replace").replace("\r\n", "\n").rstrip()


@lru_cache(maxsize=32)  # each of a module's functions is an item that asks for it
def functions_in(module: Module, source: bytes) -> list[Function]:
    """Returns those at the top level. Of several with one name, such as overloads, the last is the one that runs."""
    tree, lines = parse(source), source.splitlines(keepends=True)
    nodes = {node.name: node for node in (tree.body if tree else ()) if isinstance(node, ast.FunctionDef)}
    return [Function(module, node, lines) for node in nodes.values()]
