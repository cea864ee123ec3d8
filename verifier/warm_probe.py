"""The warm runner: a process that has loaded the test runner, and forks for each run.

It serves the runs that a task is built from, and no task has a copy. It grades with the code that test.sh calls, but
does not keep the tests away from /tests and /logs, so it never runs an agent's patch.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import shutil
import signal
import stat
import sys
import traceback
from typing import Callable

from verifier import jail, main, runners, watch, workspace

FOLDER = "/tmp/.r2e-warm"
REQUESTS, REPLIES, LOG, PATCH = (f"{FOLDER}/{name}" for name in ("requests", "replies", "log", "patch"))
PRELOADED = f"{FOLDER}/preloaded"  # JSON: the project's files that a runner of the kind `loaded` imports
READY, SPOILED = "ready", "spoiled"
UNSUITED = 199  # the exit code of a run that such a runner cannot do
_GIT_ENV = {"GIT_DIR": "/opt/r2e/base.git", "GIT_WORK_TREE": workspace.ROOT, "GIT_CONFIG_GLOBAL": "/dev/null"}
_INDEX = "/opt/r2e/base.git/index"


def serve(runner: str, kind: str) -> None:
    """A request is a line: `dependencies` if those may stay loaded too, or else `runner`."""
    os.environ.update(_GIT_ENV)
    requests, replies = (open(os.open(path, os.O_RDWR), mode) for path, mode in ((REQUESTS, "r"), (REPLIES, "w")))  # noqa: SIM115
    warm, pristine = runners.load_warm(runner, kind), None
    ctypes.CDLL(None).prctl(jail.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for request in requests:
        warm.load(FOLDER, with_dependencies=request.strip() == "dependencies")
        pristine = pristine or _Pristine()
        gc.freeze()
        os.waitpid(_fork(lambda: _grade(warm)), 0)
        watch.end_descendants()
        print(READY if pristine.restore() else SPOILED, file=replies, flush=True)


def _grade(warm: runners.Warm) -> None:
    _send_output_to(os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
    os.environ["R2E_PATCH_STATUS"] = "ok" if os.path.getsize(PATCH) else "empty"
    if os.path.getsize(PATCH):
        workspace.git("apply", "--cached", "--whitespace=nowarn", PATCH)

    def launch(script: str, env: dict[str, str], limits: watch.Limits, report_fd: int) -> watch.Finished:
        def run_tests() -> None:
            _send_output_to(writer)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
            os.environ.clear()
            os.environ.update(env)
            if os.geteuid() == 0:
                jail.become_nobody()
            for name in [name for name in sys.modules if name.partition(".")[0] == "verifier"]:
                del sys.modules[name]  # the project may have a package of that name
            warm.run(FOLDER, script)

        older, (reader, writer) = watch.process_ids(), os.pipe()
        process = _Forked(_fork(run_tests), reader)
        os.close(writer)
        return watch.follow(process, os.getpid(), older, limits, report_fd)

    main.main("graded", launch)


def _fork(work: Callable[[], None]) -> int:
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)


def _send_output_to(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


class _Forked:
    """Is to a fork what `subprocess.Popen` is to a program."""

    def __init__(self, pid: int, output: int) -> None:
        self.pid, self.stdout = pid, output
        self.returncode: int | None = None

    def poll(self, options: int = os.WNOHANG) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, options)
            if pid:
                self.returncode = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        return self.returncode

    def kill(self) -> None:
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int | None:
        return self.poll(0)


class _Pristine:
    """What the workspace and /tmp hold before any run."""

    def __init__(self) -> None:
        with open(_INDEX, "rb") as file:
            self._index = file.read()
        self._files = _listing()

    def restore(self) -> bool:
        """Undoes a run. Returns False if that changed a file which git does not hold."""
        with open(_INDEX, "wb") as file:
            file.write(self._index)
        now = _listing()
        added = now.keys() - self._files.keys()
        changed = [path for path, status in self._files.items() if _stamp(now.get(path)) != _stamp(status)]
        try:
            for path in (path for path in added if os.path.dirname(path) not in added):
                shutil.rmtree(path) if stat.S_ISDIR(now[path].st_mode) else os.unlink(path)
            if files := [path for path in changed if not stat.S_ISDIR(self._files[path].st_mode)]:
                workspace.git("checkout-index", "-f", "-z", "--stdin", data=b"\0".join(map(os.fsencode, files)))
            return all(map(self._reset, changed))
        except Exception:
            return False

    def _reset(self, path: str) -> bool:
        old = self._files[path]
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns), follow_symlinks=False)  # bytecode goes by it
        os.lchown(path, old.st_uid, old.st_gid)
        self._files[path] = os.lstat(path)
        return self._files[path].st_mode == old.st_mode


def _listing() -> dict[str, os.stat_result]:
    found, folders = {}, [workspace.ROOT, "/tmp"]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.path != FOLDER:
                    found[entry.path] = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
    return found


def _stamp(status: os.stat_result | None) -> object:
    """A folder's times change with what is in it, which is listed by itself."""
    return status and (status.st_mode if stat.S_ISDIR(status.st_mode) else workspace.stamp_of(status))
