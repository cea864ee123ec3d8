"""Reads `git diff`, `diff -u` and mailed patches, as bytes."""

from __future__ import annotations

import codecs

MAX_PATCH_BYTES = 32 << 20

_NULL = b"/dev/null"


class Hunk:
    __slots__ = ("lines", "start")

    def __init__(self, start: int, lines: list[bytes]) -> None:
        self.start = start  # its first line on the base side
        self.lines = lines  # its body, each line with its sign


class FileChange:
    """One file's part of a patch."""

    __slots__ = ("changed", "hunks", "path", "spans", "text")

    def __init__(self, path: bytes) -> None:
        self.path = path  # the new path, or the old one of a deleted file
        self.changed: list[bytes] = []  # body lines with their + or - sign
        self.hunks: list[Hunk] = []
        self.spans: list[tuple[int, int]] = []  # each hunk's first and last line on the base side
        self.text: list[bytes] = []  # all that it says, without the lines that depend on how it was printed


class Patch:
    """The files of a patch. It is `valid` when there is one, and each hunk is as long as its header says."""

    def __init__(self, data: bytes) -> None:
        self.files: list[FileChange] = []
        self.valid = True
        lines = _lines(data)
        at, in_git_header = 0, False
        while at < len(lines):
            line = lines[at]
            at += 1
            if line.startswith(b"diff --git "):
                self.files.append(FileChange(_name(*_header_paths(line[11:]))))
                in_git_header = True
            elif line.startswith(b"--- ") and at < len(lines) and lines[at].startswith(b"+++ "):
                if not in_git_header:
                    self.files.append(FileChange(_name(_marker_path(line), _marker_path(lines[at]))))
                at += 1
                in_git_header = False
            elif line.startswith(b"@@ ") and self.files:
                at = self._read_hunk(lines, at)
                in_git_header = False
            elif in_git_header and not line.startswith(b"index "):
                self.files[-1].text.append(line)
                if line.startswith((b"rename to ", b"copy to ")):
                    self.files[-1].path = _unquote(line.split(b" ", 2)[2])
        self.keep_only(self.files)

    def keep_only(self, files: list[FileChange]) -> None:
        self.files, self.valid = files, self.valid and bool(files)
        self.changed = [line for file in files for line in file.changed]

    def same_as(self, other: Patch) -> bool:
        return [(f.path, f.spans, f.text) for f in self.files] == [(f.path, f.spans, f.text) for f in other.files]

    def _read_hunk(self, lines: list[bytes], at: int) -> int:
        try:
            _, before, after, _ = lines[at - 1][:64].split(b" ", 3)
            (start, count), (_, new) = _range(before), _range(after)
        except ValueError:
            self.valid = False
            return at
        file, old, first = self.files[-1], count, at
        for line in lines[at : at + old + new + 2]:  # two "no newline" notes at the most
            sign = line[:1]
            if (sign == b" " or not sign) and old and new:  # editors strip the space of an empty context line
                old -= 1
                new -= 1
            elif sign == b"+" and new:
                new -= 1
                file.changed.append(line)
            elif sign == b"-" and old:
                old -= 1
                file.changed.append(line)
            elif sign != b"\\":
                break
            at += 1
        if old or new:
            self.valid = False
        # A header earns no more range than its body covers.
        file.spans.append((start, start + max(count - old, 1) - 1))
        file.hunks.append(Hunk(start, lines[first:at]))
        file.text += file.hunks[-1].lines
        return at


def to_lf(data: bytes) -> bytes:
    """Undoes what a Windows editor does to a whole patch. The CRs of a patched CRLF file stay."""
    if data.startswith(codecs.BOM_UTF8):
        data = data[3:]
    marker = data.find(b"\n+++ ")
    return data.replace(b"\r\n", b"\n") if marker > 0 and data[marker - 1] == 13 else data


def _lines(data: bytes) -> list[bytes]:
    lines = to_lf(data).split(b"\n")
    return lines if lines[-1] else lines[:-1]


def _range(text: bytes) -> tuple[int, int]:
    start, _, count = text[1:].partition(b",")
    return abs(int(start)), abs(int(count or 1))


def _unquote(path: bytes) -> bytes:
    if len(path) > 1 and path[:1] == path[-1:] == b'"':
        try:
            return path[1:-1].decode("unicode_escape").encode("latin-1")
        except UnicodeError:
            pass
    return path


def _marker_path(line: bytes) -> bytes:
    return _unquote(line[4:].split(b"\t")[0])


def _header_paths(both: bytes) -> tuple[bytes, bytes]:
    # The two paths are equally long, spaces or not, unless it is a rename; then `rename to` follows.
    middle = len(both) // 2
    if both[middle : middle + 1] != b" ":
        middle = both.rfind(b" b/")
    return _unquote(both[:middle]), _unquote(both[middle + 1 :])


def _name(old: bytes, new: bytes) -> bytes:
    path = old if new == _NULL else new
    root, _, rest = path.partition(b"/")
    if rest and old != new and (root in (b"a", b"b") or old.partition(b"/")[2] == new.partition(b"/")[2]):
        path = rest
    return path[2:] if path.startswith(b"./") else path
