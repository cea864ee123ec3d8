"""Makes patches for files that no commit holds, and reads what a patch adds."""

import re
from collections.abc import Collection, Mapping

from r2e_assets.core.files import write_files
from r2e_assets.core.home import Home
from r2e_assets.git.command import DIFF_FLAGS, NO_CONFIG, git
from r2e_assets.git.mirror import TreeEntry
from verifier.patch import Patch
from verifier.paths import is_docs

_CHANGELOG = re.compile(
    r"(?i)(^|/)(change(s|log)?|history|news|release[-_]?notes|versions)(\.\w+)?$|(^|/)(changelog\.d|changes|news(fragments)?|\.changeset)/"
)


def patch_between(home: Home, path: str, old: bytes | None, new: bytes, mode: str = "100644") -> bytes:
    """Returns the patch that takes the file at `path` from `old` to `new`. With no `old`, it adds the file."""
    if old is not None:
        return patch_of_edits(home, {path: old}, {path: new}, {path: mode})
    return _diff(home, {f"b/{path}": new}, {path: mode}, "b", "--", "/dev/null", path)


def patch_of_edits(home: Home, old: Mapping[str, bytes], new: Mapping[str, bytes], modes: Mapping[str, str]) -> bytes:
    """Returns the patch that gives each file of `new` that text, in place of the one in `old`."""
    sides = {f"{side}/{path}": texts[path] for path in new for side, texts in (("a", old), ("b", new))}
    return _diff(home, sides, modes, ".", "--no-prefix", "--", "a", "b") if new else b""


def removal_of(path: str, entry: TreeEntry) -> bytes:
    """Returns a patch that deletes a file, and holds none of its text. The path must need no quotes."""
    header = f"diff --git a/{path} b/{path}\ndeleted file mode {entry.mode}\nindex {entry.object_id}..{'0' * 40}\n"
    return f"{header}GIT binary patch\nliteral 0\nHcmV?d00001\n\n".encode()


def _diff(home: Home, sides: Mapping[str, bytes], modes: Mapping[str, str], folder: str, *operands: str) -> bytes:
    with home.scratch(in_memory=True) as scratch:
        write_files(scratch, sides)
        for name in sides:
            (scratch / name).chmod(int(modes[name[2:]][-3:], 8))
        # A repository around R2E_HOME must not lend its settings.
        env = {**NO_CONFIG, "GIT_CEILING_DIRECTORIES": str(scratch.parent)}
        return git("-C", scratch / folder, "diff", "--no-index", *DIFF_FLAGS, *operands, env=env, good_codes=(0, 1))


def added_lines(patch: Patch, wanted: Collection[str]) -> list[str]:
    files = (file for file in patch.files if file.path.decode() in wanted)
    return [line[1:].decode(errors="replace") for file in files for line in file.changed if line[:1] == b"+"]


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.search(path)) and is_docs(path)
