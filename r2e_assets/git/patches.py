"""Makes patches for files that no commit holds."""

from r2e_assets.core.files import write_files
from r2e_assets.core.home import Home
from r2e_assets.git.command import DIFF_FLAGS, NO_CONFIG, git


def patch_between(home: Home, path: str, old: bytes | None, new: bytes, mode: str = "100644") -> bytes:
    """Returns the patch that takes the file at `path` from `old` to `new`. With no `old`, it adds the file."""
    sides = {f"b/{path}": new} if old is None else {f"a/{path}": old, f"b/{path}": new}
    with home.scratch(in_memory=True) as scratch:
        write_files(scratch, sides)
        for name in sides:
            (scratch / name).chmod(int(mode[-3:], 8))
        if old is None:
            folder, operands = scratch / "b", ["--", "/dev/null", path]
        else:
            folder, operands = scratch, ["--no-prefix", "--", *sides]
        # A repository around R2E_HOME must not lend its settings.
        env = {**NO_CONFIG, "GIT_CEILING_DIRECTORIES": str(scratch.parent)}
        return git("-C", folder, "diff", "--no-index", *DIFF_FLAGS, *operands, env=env, good_codes=(0, 1))
