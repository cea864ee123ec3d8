"""Runs the agent's code where it cannot read /tests, write /logs, signal the verifier or outlive the run."""

from __future__ import annotations

import os
import stat

from verifier import VerifierFault, watch

NOBODY = 65534
_PRIVATE = ("/tests", "/logs", "/solution")
PR_SET_CHILD_SUBREAPER = 36


def on_path(program: str) -> bool:
    return any(os.path.exists(os.path.join(folder, program)) for folder in os.get_exec_path())


def chown(path: str) -> None:
    """Lets the jailed code own a file that the verifier made."""
    if os.geteuid() == 0:
        os.lchown(path, NOBODY, NOBODY)


def run(script: str, env: dict[str, str], limits: watch.Limits, report_fd: int) -> watch.Finished:
    command = ["bash", "-c", script]
    private = {path: stat.S_IMODE(os.stat(path).st_mode) for path in _PRIVATE if os.path.isdir(path)}
    if os.geteuid() != 0:
        # There is no second user to become, so a nested namespace stands in for one.
        if not on_path("bwrap"):
            raise VerifierFault("the verifier needs root, or bubblewrap, to keep the tests away from its own files")
        mounts = ["--dev-bind", "/", "/", "--proc", "/proc", *(word for path in private for word in ("--tmpfs", path))]
        nest = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--new-session"]
        return watch.run([*nest, *mounts, *command], limits, report_fd, env=env)

    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        for path in private:
            os.chmod(path, 0o700)
        return watch.run(command, limits, report_fd, adopts=True, env=env, preexec_fn=become_nobody)
    except OSError as error:
        raise VerifierFault(f"cannot keep the tests away from the verifier's files: {error}") from error
    finally:
        watch.end_descendants()
        for path, mode in private.items():
            if stat.S_IMODE(os.stat(path).st_mode) != mode:
                os.chmod(path, mode)


def become_nobody() -> None:
    os.setsid()
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
