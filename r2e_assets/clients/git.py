"""Git plumbing over our own bare mirror of a repository."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from r2e_assets.errors import Fault
from r2e_assets.models import ChangedFile, Item

# The verifier prints the agent's patch with the same flags, so that equal trees give equal bytes.
DIFF_FLAGS = ("-p", "-M", "--binary", "--full-index")
NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": "/dev/null",
}
MAX_TEXT_CHARS = 200_000
_KEPT_PACK_BYTES = 64 << 20
_FIXED_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "r2e"), ("EMAIL", ""), ("DATE", "946684800 +0000"))
}


class GitError(Fault):
    pass


def git(*args: str | Path, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG) -> bytes:
    """Run git. The default `env` hides the user's configuration, which could change the output."""
    base = {"PATH": os.environ.get("PATH", ""), "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}
    done = subprocess.run(["git", *args], input=data, capture_output=True, env={**env, **base})
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["git failed"]
        raise GitError(next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1]))
    return done.stdout


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._packs: dict[str, bytes] = {}  # a tree is packed to run its tests, and again to write its task

    def run(self, *args: str, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG) -> bytes:
        return git("--git-dir", self.path, *args, data=data, env=env)

    def text(self, *args: str, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG) -> str:
        return self.run(*args, data=data, env=env).decode(errors="replace").strip()

    def resolve(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    def log(self, *args: str) -> list[Item]:
        """Commits, newest first, each against its first parent."""
        fields = self.run("log", "-z", "--format=%H%x00%P%x00%ct%x00%s%x00%b", *args, "--").split(b"\0")
        items = []
        for head, parents, seconds, title, body in zip(*[iter(fields)] * 5, strict=False):
            item = Item(
                key=head[:12].decode(),
                head=head.decode(),
                base=parents.decode().partition(" ")[0],
                is_merge=b" " in parents,
                date=datetime.fromtimestamp(min(int(seconds or 0), 2**33), UTC),
                title=title[:MAX_TEXT_CHARS].decode(errors="replace"),
                body=body[:MAX_TEXT_CHARS].decode(errors="replace").strip(),
            )
            items.append(item)
        return items

    def with_files(self, items: Sequence[Item]) -> list[Item]:
        """The items with their changed files, from one call."""
        pairs = "".join(f"{item.head} {item.base}\n" for item in items if item.base)
        output = self.run("diff-tree", "--stdin", "--always", "-r", "--raw", "--no-renames", "-z", data=pairs.encode())
        changes: list[list[ChangedFile]] = []
        fields = iter(output.decode(errors="replace").split("\0")[:-1])
        for field in fields:
            if field.startswith(":"):
                changes[-1].append(ChangedFile(path=next(fields), old_mode=field[1:7], mode=field[8:14]))
            else:
                changes.append([])
        each = iter(changes)
        return [item.but(files=tuple(next(each))) if item.base else item for item in items]

    def diff(self, base: str, head: str, paths: Iterable[str] = ()) -> bytes:
        return self.run("diff-tree", *DIFF_FLAGS, base, head, "--", *paths)

    def sizes(self, names: Iterable[str]) -> list[int]:
        """The size of each `commit:path`, or 0 where there is none."""
        rows = self.run("cat-file", "--batch-check=%(objectsize)", data=_lines(names)).splitlines()
        return [int(row) if row.isdigit() else 0 for row in rows]

    def read(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """The content of those of the files that exist."""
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

    def pack(self, tree: str) -> bytes:
        """A pack of one tree, with no commit. Its bytes do not depend on how the mirror stores the objects."""
        flags = ("--revs", "--stdout", "-q", "--window=0", "--no-reuse-object", "--compression=1", "--threads=1")
        pack = self._packs.get(tree) or self.run("pack-objects", *flags, data=_lines([tree]))
        if len(pack) + sum(map(len, self._packs.copy().values())) <= _KEPT_PACK_BYTES:
            self._packs[tree] = pack
        return pack

    def tree_id(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}")

    def commit_with(self, parent: str, files: Mapping[str, bytes], index: Path) -> str:
        """A commit of our own making: `parent` with these files written. Equal input gives an equal id."""
        env = {**NO_CONFIG, **_FIXED_AUTHOR, "GIT_INDEX_FILE": str(index)}
        self.run("read-tree", parent, env=env)
        for path, content in files.items():
            blob = self.text("hash-object", "-w", "--stdin", data=content)
            mode = self.text("ls-tree", parent, "--", path)[:6] or "100644"
            self.run("update-index", "--add", "--cacheinfo", mode, blob, path, env=env)
        return self.text("commit-tree", "-p", parent, "-m", "r2e", self.text("write-tree", env=env), env=env)


class Tree:
    """The files of one commit."""

    def __init__(self, mirror: Mirror, commit: str) -> None:
        self.mirror, self.commit = mirror, commit

    @cached_property
    def _entries(self) -> list[tuple[str, str]]:
        """Each size and path. A submodule's size is a dash."""
        rows = self.mirror.run("ls-tree", "-rlz", self.commit).decode(errors="replace").split("\0")[:-1]
        return [(meta.split()[3], path) for meta, path in (row.split("\t", 1) for row in rows)]

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {path: int(size) for size, path in self._entries if size != "-"}

    @property
    def submodules(self) -> list[str]:
        return [path for size, path in self._entries if size == "-"]

    @property
    def paths(self) -> Iterable[str]:
        return self.sizes.keys()

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        files = self.mirror.read(self.commit, paths)
        return {path: content.decode("utf-8-sig", errors="replace") for path, content in files.items()}


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
