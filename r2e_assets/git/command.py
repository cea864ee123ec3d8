"""Runs git."""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from r2e_assets.core.errors import Fault

# The verifier prints the agent's patch with the same flags, so that equal trees give equal bytes.
DIFF_FLAGS = ("-p", "-M", "--binary", "--full-index")
NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": "/dev/null",
}


class GitError(Fault):
    pass


def git(
    *args: str | Path, data: bytes = b"", env: Mapping[str, str] = NO_CONFIG, good_codes: Collection[int] = (0,)
) -> bytes:
    """Returns git's output. The default `env` hides the user's configuration, which could change it."""
    base = {"PATH": os.environ.get("PATH", ""), "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}
    done = subprocess.run(["git", *args], input=data, capture_output=True, env={**env, **base})
    if done.returncode not in good_codes:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["git failed"]
        raise GitError(next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1]))
    return done.stdout
