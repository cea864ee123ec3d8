"""Searches a task's image for the code that its gold patch adds, as a later release of the project would have it."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping

from r2e_assets.core.errors import Fault
from r2e_assets.languages import is_code
from r2e_assets.sandbox.session import Session

_TOOL_SETTINGS = re.compile(r"(^|/)(\.[^/]+|[^/]+\.config\.\w+)$")  # an author's projects share them
_MIN_LINE_CHARS = 8
_SHARE_OF_NEW_LINES = 0.6  # a later release may have changed some of them again
_SHARE_OF_THE_FILE = 0.3
_TELLING_CHARS = 300  # so much new code is an answer wherever it stands
_MOST_COMPARED = 20
_TIMEOUT_SEC = 600
_SEARCH = """
for root in /*; do
    [[ -L $root || $root =~ ^/(proc|sys|dev|tmp|workspace|solution|tests|logs)$ ]] ||
        LC_ALL=C grep -rsaZHF -D skip -f /tmp/lines {includes} "$root" | cut -c -2000
done >/tmp/found
"""


def copy_of_the_fix(session: Session, base: Mapping[str, bytes], gold: Mapping[str, bytes]) -> str:
    """Returns the path of a file outside the workspace that has the fix, or nothing."""
    old = {line for text in base.values() for line in _lines(text)}
    code = (path for path in gold if is_code(path) and not _TOOL_SETTINGS.search(path))
    added = {path: new for path in code if (new := _lines(gold[path]) - old)}
    if not added:
        return ""
    found = _search(session, added)
    for path, new in added.items():
        holders = [other for other, lines in found.items() if len(lines & new) >= _SHARE_OF_NEW_LINES * len(new)]
        holders.sort(key=lambda other: (posixpath.basename(other) != posixpath.basename(path), other))
        for other, text in sorted(session.get(*holders[:_MOST_COMPARED]).items()) if holders else ():
            if is_a_copy(_lines(text), _lines(gold[path]), new):
                return other
    return ""


def is_a_copy(lines: set[bytes], fixed: set[bytes], new: set[bytes]) -> bool:
    """A few new lines can be anywhere by chance. They count where much of the rest of their file is too."""
    rest = fixed - new
    has_the_rest = bool(rest) and len(lines & rest) >= max(_SHARE_OF_THE_FILE * len(rest), 2)
    return has_the_rest or sum(map(len, lines & new)) >= _TELLING_CHARS


def _search(session: Session, added: Mapping[str, set[bytes]]) -> dict[str, set[bytes]]:
    wanted = {line for lines in added.values() for line in lines}
    includes = sorted({f"--include=*{posixpath.splitext(path)[1]}" for path in added})
    session.put({"/tmp/lines": b"\n".join(wanted)})
    if stopped := session.exec(_SEARCH.format(includes=shlex.join(includes)), _TIMEOUT_SEC).stopped:
        raise Fault(f"the search of the image was stopped at the cap on {stopped}")
    found = defaultdict(set)
    for row in session.get("/tmp/found").get("/tmp/found", b"").split(b"\n"):
        path, _, line = row.partition(b"\0")
        if line.strip() in wanted:
            found[path.decode(errors="surrogateescape")].add(line.strip())
    return found


def _lines(text: bytes) -> set[bytes]:
    """Leaves out comments and imports, which unrelated files share."""
    lines = (line.strip() for line in text.split(b"\n"))
    common = (b"#", b"//", b"/*", b"*", b"import ", b"from ", b"use ")
    return {line for line in lines if len(line) >= _MIN_LINE_CHARS and not line.startswith(common)}
