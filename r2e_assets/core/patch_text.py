"""Reads a patch as people and models really hand it over: copied from a terminal, indented, or cut at its last line."""

import re

from verifier.patch import Patch, to_lf

NO_LINE_NUMBERS = "a hunk's @@ line has no line numbers"
NOT_A_PATCH = "it has no `diff --git` line, and no hunk"
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")
_FIRST_LINE = re.compile(rb"(?m)^[ \t]*(?P<colour>\x1b\[[\d;]*m)?(diff --git |--- )")
_FIRST_HEADER = re.compile(rb"(?m)^([ \t]*)(?:diff --git .*|--- .*\n\1\+\+\+ .*)")
_BARE_HUNK_HEADER = re.compile(rb"(?m)^@@(?! -\d+(,\d+)? \+\d+(,\d+)? @@)")
_SIDES = re.compile(rb'(?m)^diff --git "?(\S+) "?(\S+)$|^--- "?([^\t\n]+).*\n\+\+\+ "?([^\t\n]+)')


def tidied(patch: bytes) -> bytes:
    """Undoes what was done to the whole text. Its headers show that, so a file's own spaces and colour codes stay."""
    if (first := _FIRST_LINE.search(patch)) and first["colour"]:
        patch = _COLOUR.sub(b"", patch)
    patch = to_lf(patch)
    if not (header := _FIRST_HEADER.search(patch)):
        return patch
    if header[1]:
        patch = re.sub(rb"(?m)^" + header[1], b"", patch)
    if header[0].endswith(b" "):
        patch = _unpadded(patch, header[0])
    return patch if patch.endswith(b"\n") else patch + b"\n"


def _unpadded(patch: bytes, header: bytes) -> bytes:
    """Takes the same spaces off each line if all have them. A terminal pads to its width, and then all must go."""
    padding = header[len(header.rstrip(b" ")) :]
    lines = patch.split(b"\n")
    headers = [line for line in lines if line.startswith((b"diff --git ", b"+++ ", b"@@ "))]
    if all(line.removesuffix(padding) == line.rstrip(b" ") for line in headers):
        return b"\n".join(line.removesuffix(padding) for line in lines)
    return b"\n".join(line.rstrip(b" ") or line[:1] for line in lines)


def problem_with(patch: bytes, is_valid: bool) -> str:
    """Says why a tidied text is not a well-formed patch. An empty one is. `is_valid` is the parser's verdict."""
    if _BARE_HUNK_HEADER.search(patch):
        return NO_LINE_NUMBERS
    if rb"\n@@ -" in patch and patch.count(b"\n") <= 1:
        return r"its line breaks are written as \n"
    if is_valid or not patch.strip():
        return ""
    if _FIRST_HEADER.search(patch):
        return "a hunk is not as long as its @@ line says"
    return "it names no file" if b"@@ -" in patch else NOT_A_PATCH


def apply_flags(patch: bytes) -> list[str]:
    """Returns what `git apply` must be told about a patch that was made with `--no-prefix` or `-U0`."""
    flags = []
    sides = [(found[1] or found[3], found[2] or found[4]) for found in _SIDES.finditer(patch)]
    if not any(_has_prefixes(old, new) for old, new in sides):
        flags.append("-p0")
    if not any(line[:1] in (b" ", b"") for file in Patch(patch).files if file.spans for line in file.text):
        flags.append("--unidiff-zero")
    return flags


def _has_prefixes(old: bytes, new: bytes) -> bool:
    if old == new:
        return False
    if b"/dev/null" in (old, new):
        return old.startswith(b"a/") or new.startswith(b"b/")
    return (old[:2], new[:2]) == (b"a/", b"b/") or b"" != old.partition(b"/")[2] == new.partition(b"/")[2]
