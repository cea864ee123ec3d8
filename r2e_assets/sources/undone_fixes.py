"""Old fixes as bugs: each is undone on today's code, if its lines still stand as it left them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from r2e_assets.core.records import Splice
from r2e_assets.evidence.layout import layout_of
from r2e_assets.git.mirror import Tree
from r2e_assets.languages import is_code, nodes
from r2e_assets.sources.operator_bugs import Bug
from r2e_assets.sources.routines import Routine
from verifier.patch import Hunk, Patch

UNDO_FIX = "undo_fix"
_MOST_COMMITS = 3000
_MOST_FILES, _MOST_LINES = 3, 80


def undone_fixes(tree: Tree, source: Mapping[str, bytes], routines: Sequence[Routine]) -> Iterator[Bug]:
    """Takes the small changes that came with a test, newest first. One that adds a public function is no fix."""
    mirror, layout = tree.mirror, layout_of(tree)
    commits = [each for each in mirror.log("--no-merges", f"-{_MOST_COMMITS}", tree.commit) if each.parent]
    for commit, files in zip(commits, mirror.changed_files([(each.parent, each.id) for each in commits]), strict=True):
        tests = [file.path for file in files if layout.classes.is_test(file.path)]
        code = [file.path for file in files if is_code(file.path) and file.path not in tests]
        if tests and 0 < len(code) <= _MOST_FILES and all(path in source for path in code):
            patch = Patch(mirror.diff(commit.parent, commit.id, code))
            if len(patch.changed) <= _MOST_LINES and (edits := _reversed(patch, source)):
                if any(_is_taken_out(routine, edits) for routine in routines):
                    continue
                yield _bug(commit.id, edits, routines)


def _reversed(patch: Patch, source: Mapping[str, bytes]) -> dict[str, tuple[Splice, ...]]:
    """Returns nothing unless every hunk has exactly one place."""
    edits = {}
    for file in patch.files:
        path = file.path.decode()
        found = [_undoing(hunk, source[path]) for hunk in file.hunks]
        if not found or not all(found):
            return {}
        edits[path] = tuple(sorted(filter(None, found), key=lambda edit: edit.start))
    return edits


def _undoing(hunk: Hunk, text: bytes) -> Splice | None:
    changed = [at for at, line in enumerate(hunk.lines) if line[:1] in (b"+", b"-")]
    above, middle = hunk.lines[: changed[0]], hunk.lines[changed[0] : changed[-1] + 1]
    whole, old = _side(hunk.lines, b"+"), _side(middle, b"-")
    if text.count(whole) != 1 or whole == text or old.decode(errors="replace").encode() != old:
        return None
    start = text.index(whole) + len(_side(above, b"+"))
    return Splice.of(start, start + len(_side(middle, b"+")), old.decode())


def _side(lines: Sequence[bytes], sign: bytes) -> bytes:
    return b"".join(line[1:] + b"\n" for line in lines if line[:1] in (sign, b" "))


def _bug(commit: str, edits: dict[str, tuple[Splice, ...]], routines: Sequence[Routine]) -> Bug:
    """Any test that runs a changed function may notice, and any that runs the file if more than those changes."""
    holders: list[Routine] = []
    rows: dict[str, tuple[int, ...] | None] = {}
    for path, own in edits.items():
        found = [[each for each in routines if each.path == path and _holds(each, edit)][-1:] for edit in own]
        holders += [each for inner in found for each in inner]
        rows[path] = tuple(row for (each,) in found for row in nodes.rows(each.node)) if all(found) else None
    functions = tuple(sorted({f"{each.path}:{each.name}" for each in holders})) or tuple(f"{path}:" for path in edits)
    return Bug(key=commit[:12], strategy=UNDO_FIX, functions=functions, edits=edits, rows=rows, origin=commit)


def _is_taken_out(routine: Routine, edits: Mapping[str, Sequence[Splice]]) -> bool:
    name, (start, end) = routine.names[-1], routine.node.byte_range
    around = [edit for edit in edits.get(routine.path, ()) if edit.start <= start and end <= edit.end]
    return any(name not in edit.text for edit in around) and not re.fullmatch(routine.syntax.private_names, name)


def _holds(routine: Routine, edit: Splice) -> bool:
    return routine.node.start_byte < edit.start and edit.end <= routine.node.end_byte + 1
