"""Reads commits, trees and diffs from our own bare mirror of a repository. Nothing here writes to it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from r2e_assets.core.records import ChangedFile
from r2e_assets.git.command import DIFF_FLAGS, NO_CONFIG, GitError, git

MAX_TEXT_CHARS = 200_000
MAX_TREE_BYTES = 1 << 30
SUBMODULE = "160000"


class Commit(NamedTuple):
    id: str
    parent: str  # the first; empty for a root commit
    is_merge: bool
    date: datetime
    title: str
    body: str


class TreeEntry(NamedTuple):
    mode: str
    object_id: str
    size: int


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.packs: dict[str, bytes] = {}  # a tree is packed to run its tests, and again to write its task
        self._trees = lru_cache(maxsize=16)(partial(Tree, self))

    def tree(self, commit: str) -> Tree:
        """Returns a commit's files. The last few trees are remembered, since several steps list the same one."""
        return self._trees(commit)

    def run(self, *args: str, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG) -> bytes:
        return git("--git-dir", self.path, *args, data=data, env=env)

    def text(self, *args: str, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG) -> str:
        return self.run(*args, data=data, env=env).decode(errors="replace").strip()

    def resolve(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    def log(self, *args: str) -> list[Commit]:
        """Returns the commits that `git log` lists with these arguments, newest first."""
        fields = self.run("log", "-z", "--format=%H%x00%P%x00%ct%x00%s%x00%b", *args, "--").split(b"\0")
        return [
            Commit(
                id=commit.decode(),
                parent=parents.decode().partition(" ")[0],
                is_merge=b" " in parents,
                date=datetime.fromtimestamp(min(int(seconds or 0), 2**33), UTC),
                title=title[:MAX_TEXT_CHARS].decode(errors="replace"),
                body=body[:MAX_TEXT_CHARS].decode(errors="replace").strip(),
            )
            for commit, parents, seconds, title, body in zip(*[iter(fields)] * 5, strict=False)
        ]

    def changed_files(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[ChangedFile, ...]]:
        """Returns the files that differ for each (base, head), from one call. A pair with no base has none."""
        listing = _lines(f"{head} {base}" for base, head in pairs if base)
        output = self.run("diff-tree", "--stdin", "--always", "-r", "--raw", "--no-renames", "-z", data=listing)
        changes: list[list[ChangedFile]] = []
        fields = iter(output.decode(errors="replace").split("\0")[:-1])
        for field in fields:
            if field.startswith(":"):
                changes[-1].append(ChangedFile(path=next(fields), old_mode=field[1:7], mode=field[8:14]))
            else:
                changes.append([])
        in_order = iter(changes)
        return [tuple(next(in_order)) if base else () for base, _ in pairs]

    def diff(self, base: str, head: str, paths: Iterable[str] = ()) -> bytes:
        return self.run("diff-tree", *DIFF_FLAGS, base, head, "--", *paths)

    def sizes(self, names: Iterable[str]) -> list[int]:
        """Returns the size of each `commit:path`, or 0 where there is none."""
        rows = self.run("cat-file", "--batch-check=%(objectsize)", data=_lines(names)).splitlines()
        return [int(row) if row.isdigit() else 0 for row in rows]

    def read(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """Returns the content of those of the files that exist."""
        paths = [path for path in paths if "\n" not in path]
        if not paths:
            return {}
        output = self.run("cat-file", "--batch", data=_lines(f"{commit}:{path}" for path in paths))
        files, at = {}, 0
        for path in paths:
            end = output.index(b"\n", at)
            *_, kind, size = output[at:end].split()
            at = end + 1
            if size.isdigit():
                if kind == b"blob":
                    files[path] = output[at : at + int(size)]
                at += int(size) + 1
        return files

    def words_in(self, commit: str, words: Collection[str]) -> set[str]:
        """Returns those of the words that some text file of the commit has."""
        search = ("grep", "-IFwoh", "-f", "-", commit)
        found = git("--git-dir", self.path, *search, data=_lines(words), env=NO_CONFIG, good_codes=(0, 1))
        return set(found.decode(errors="replace").split()).intersection(words)

    def reachable_commits(self, head: str) -> set[str]:
        """Returns every commit that `head`, a branch or a tag holds."""
        return set(self.text("rev-list", "--branches", "--tags", "--remotes", head).split())


class Tree:
    """The files of one commit."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self.mirror, self.commit = mirror, commit

    @cached_property
    def id(self) -> str:
        return self.mirror.text("rev-parse", f"{self.commit}^{{tree}}")

    @cached_property
    def entries(self) -> dict[str, TreeEntry]:
        """Maps each path to its entry, in git's order. Submodules are among them."""
        entries = {}
        for row in self.mirror.run("ls-tree", "-rlz", self.commit).decode(errors="surrogateescape").split("\0")[:-1]:
            fields, path = row.split("\t", 1)
            mode, _, object_id, size = fields.split()
            if mode != SUBMODULE and not size.isdigit():
                raise GitError(f"our mirror lacks the file {path!r} of commit {self.commit[:12]}: run `r2e clean`")
            entries[path] = TreeEntry(mode, object_id, 0 if mode == SUBMODULE else int(size))
        return entries

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Maps each file's path to its size. What is not UTF-8 in a path is replaced."""
        return {
            path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="replace"): entry.size
            for path, entry in self.entries.items()
            if entry.mode != SUBMODULE
        }

    @cached_property
    def modes(self) -> dict[str, str]:
        return {path: entry.mode for path, entry in self.entries.items()}

    @property
    def is_too_large(self) -> bool:
        return sum(self.sizes.values()) > MAX_TREE_BYTES

    @property
    def submodules(self) -> list[str]:
        return [path for path, entry in self.entries.items() if entry.mode == SUBMODULE]

    @property
    def paths(self) -> Iterable[str]:
        return self.sizes.keys()

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        files = self.mirror.read(self.commit, paths)
        return {path: content.decode("utf-8-sig", errors="replace") for path, content in files.items()}


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
