"""Tells a change to code from one to comments, docs or layout alone."""

from __future__ import annotations

import re

from verifier.patch import FileChange, Hunk
from verifier.paths import is_docs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    BaseReader = Callable[[bytes], bytes]  # from a path to the file's content before any patch

_QUOTED = rb""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_TRIPLE_QUOTED = rb"""(?:\b[rRuU])?(?:"{3}.*?(?:"{3}|\Z)|'{3}.*?(?:'{3}|\Z))"""
_HASH, _SLASHES, _DASHES = rb"(?<![$\w])#[^\n]*", rb"(?<!:)//[^\n]*", rb"--[^\n]*"
_BLOCK, _MARKUP = rb"/\*.*?(?:\*/|\Z)", rb"<!--.*?(?:-->|\Z)"
_COMMENTS = {
    b"py pyi pyx rb sh bash zsh pl pm r jl ex exs nim yml yaml toml cmake mk ps1 makefile dockerfile": [_HASH],
    b"c h cc cpp cxx hh hpp cs go rs java kt kts scala swift dart zig groovy gradle proto m mm sol": [_SLASHES, _BLOCK],
    b"js cjs mjs jsx ts cts mts tsx css scss less json jsonc": [_SLASHES, _BLOCK],
    b"php tf": [_HASH, _SLASHES, _BLOCK],
    b"sql lua hs elm": [_DASHES, _BLOCK],
    b"html htm xml svg vue svelte": [_MARKUP, _SLASHES, _BLOCK],
    b"clj cljs el lisp scm rkt": [rb";[^\n]*"],
    b"erl tex": [rb"%[^\n]*"],
}
_ANY_COMMENT = [rb"^[ \t]*(?:#|//|;)[^\n]*"]
_PYTHON = (b"py", b"pyi", b"pyx")
_INDENTED = (*_PYTHON, b"yml", b"yaml", b"nim", b"hs", b"elm", b"mk", b"makefile")
_DIRECTIVES = (b"//go:", b"// +build", b"#!")  # comments that a compiler or the system obeys


def changes_code(file: FileChange, read_base: BaseReader | None = None) -> bool:
    """Without the base, it must guess whether a hunk lies inside a comment that began above it."""
    if is_docs(file.path.decode(errors="replace")):
        return False
    if not file.hunks or any(line.startswith(b"rename ") for line in file.text[:4]):
        return True
    kind = file.path.rpartition(b"/")[2].rpartition(b".")[2].lower()
    base = read_base(file.path) if read_base else b""
    for hunk in file.hunks:
        old, new = (b"".join(line[1:] + b"\n" for line in hunk.lines if line[:1] in signs) for signs in (b" -", b" +"))
        before, after = _surroundings(base, hunk, old, kind)
        if _tokens(before + old + after, kind) != _tokens(before + new + after, kind):
            return True
    return False


def _lexer(kind: bytes, more: bytes = b"") -> re.Pattern[bytes]:
    """Its first group is a comment. It also matches strings, so that nothing inside one is taken for a comment."""
    comments = next((each for kinds, each in _COMMENTS.items() if kind in kinds.split()), _ANY_COMMENT)
    strings = [_TRIPLE_QUOTED, _QUOTED] if kind in _PYTHON else [_QUOTED]
    return re.compile(b"(%b)|%b%b" % (b"|".join(comments), b"|".join(strings), more), re.DOTALL | re.MULTILINE)


def _surroundings(base: bytes, hunk: Hunk, old: bytes, kind: bytes) -> tuple[bytes, bytes]:
    """Returns the start of a comment or string that the hunk begins in, and the rest of one that it ends in."""
    start = sum(len(line) + 1 for line in base.split(b"\n", hunk.start)[: max(hunk.start - 1, 0)])
    end = start + len(old)
    if not old or base[start:end] != old:
        return _guessed_opening(old, kind), b""
    first, last = start, end
    for found in _lexer(kind).finditer(base):
        if found.start() >= end:
            break
        if found.start() < start < found.end():
            first = base.rfind(b"\n", 0, found.start()) + 1
        last = max(last, found.end())
    return base[first:start], base[end:last]


def _guessed_opening(text: bytes, kind: bytes) -> bytes:
    if kind not in _PYTHON:
        return b"/*" if re.match(rb"[ \t]*\*[ /\n]", text) else b""
    above, quotes, below = text.partition(b'"""')
    closes = quotes and below.startswith(b"\n") and not above.rstrip().endswith((b":", b"=", b"(", b","))
    return quotes if closes and above.strip() else b""


def _tokens(text: bytes, kind: bytes) -> list[bytes]:
    """Returns the words and signs of the code. Where indents count, each statement's line begins with its own."""
    lexer = _lexer(kind, rb"|\w+|\n[ \t]*|\S")
    found = [each[0] for each in lexer.finditer(b"\n" + text) if not each[1] or each[1].startswith(_DIRECTIVES)]
    if kind not in _INDENTED:
        return [token for token in found if not token.isspace()]
    depths = [0]
    for token in found:
        depths.append(depths[-1] + (token in (b"(", b"[", b"{")) - (token in (b")", b"]", b"}")))
    outermost = min(depths)  # the text may begin inside brackets
    lines: list[list[bytes]] = [[b""]]
    for token, depth in zip(found, depths):
        if not token.isspace():
            lines[-1].append(token)
        elif depth == outermost:
            lines.append([token])
    return [token for line in lines if not _is_blank(line[1:], kind) for token in line]


def _is_blank(statement: list[bytes], kind: bytes) -> bool:
    """A docstring counts as a comment. One that the text cuts short ends in a line break."""
    return not statement or (kind in _PYTHON and len(statement) == 1 and statement[0].endswith((b'"""', b"'''", b"\n")))
