"""The bwrap command line that runs a program as nobody, in new namespaces."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from r2e_assets.sandbox.base import MEMORY_MB
from verifier.jail import NOBODY

Mount = tuple[str, Path, str]  # how ("ro", "rw" or "copy"), the host's path, the sandbox's path


def command(bwrap: str, mounts: Sequence[Mount], masks: Sequence[str], network: bool) -> list[str]:
    """The program and its arguments go at the end."""
    words, mounts = _leave_root(bwrap, mounts) if os.geteuid() == 0 else ([], mounts)
    words += [bwrap, "--unshare-all", *["--share-net"] * network, "--new-session", "--hostname", "localhost"]
    words += ["--uid", str(NOBODY), "--gid", str(NOBODY), *_common(), "--size", str(MEMORY_MB << 20), "--tmpfs", "/tmp"]
    for how, source, target in mounts:
        if how == "copy":
            words += ["--overlay-src", str(source), "--tmp-overlay", target]
        else:
            words += ["--bind" if how == "rw" else "--ro-bind", str(source), target]
    words += [word for mask in masks for word in ("--tmpfs", mask)]
    return [*words, "--dir", "/workspace", "--chdir", "/workspace", "--clearenv"]


def _leave_root(bwrap: str, mounts: Sequence[Mount]) -> tuple[list[str], Sequence[Mount]]:
    """Root would still be root to the kernel in a user namespace, so it becomes nobody first.

    An outer bwrap puts each folder where nobody can reach it. That has a process namespace too, since it could not
    signal nobody when it dies. The inner one may mount /proc only while some copy of it is wholly visible.
    """
    words = [bwrap, "--unshare-pid", "--ro-bind", "/usr", "/usr", *_common(), "--dir", "/tmp"]
    words += ["--perms", "755", "--dir", "/mnt", "--bind", "/proc", "/mnt/proc"]
    moved = []
    for number, (how, source, target) in enumerate(mounts):
        if how == "rw" and source.stat().st_uid != NOBODY:
            _give_away(source)
        words += ["--bind", str(source), f"/mnt/{number}"]
        moved.append((how, Path(f"/mnt/{number}"), target))
    return [*words, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"], moved


@cache
def _common() -> list[str]:
    words = ["--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for top in ("/bin", "/sbin", "/lib", "/lib64"):
        words += ["--symlink", os.readlink(top), top] if os.path.islink(top) else ["--ro-bind-try", top, top]
    return words


def _give_away(folder: Path) -> None:
    for parent, _, names in os.walk(folder):
        for name in (".", *names):
            os.lchown(f"{parent}/{name}", NOBODY, NOBODY)
