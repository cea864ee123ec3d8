"""One module for each test runner, named as in a task's config.json. Each module is a `Runner`."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import Any, Container, Iterator, Protocol, cast

from verifier import jail, workspace
from verifier.paths import PathClasses

EXIT_CODE = "exit_code"  # stands for no runner


class Runner(Protocol):
    NAME: str  # for the `runner` field of the reward's details
    HAS_CANARY: bool
    CANARY_EXIT_CODES: Container[int]  # those that a failing canary alone can cause

    def prepare(self, run: Run) -> str:
        """Plants the canary, and returns the shell command. That writes its report to `$R2E_REPORT`."""

    def parse(self, report: bytes) -> Iterator[tuple[str, str]]:
        """Yields each test's id and outcome. It never raises."""


class InlineRunner(Runner, Protocol):
    """The runner of a language that keeps tests inside source files."""

    def put_back_inline_tests(self, run: Run) -> None:
        """Does that part of `prepare` alone, for a command whose report another runner reads."""


class Probe(Protocol):
    """The module RUNNER_probe, which serves the runs that a task is built from. No task has a copy."""

    def prepare(self, run: Run) -> None:
        """Changes the run as `config["probe"]` asks, once the runner has prepared it."""

    def coverage(self, run: Run) -> list[dict[str, Any]]:
        """Returns what each `test` `ran`, as PATH:PLACE, and its `seconds`. One entry may stand for the whole run."""


class Warm(Protocol):
    """The module RUNNER_KIND_probe, for a runner that is loaded once and then forked. `folder` outlasts the runs.

    One of the kind `warm` forks before any of the project's code loads, and one of the kind `loaded` after.
    """

    def load(self, folder: str, with_dependencies: bool) -> None:
        """Loads what the next run can share with the earlier ones."""

    def run(self, folder: str, script: str) -> None:
        """Runs the tests in this process, as the script would, and exits."""


def load_warm(name: str, kind: str) -> Warm:
    load(name)
    load_probe(name)
    import_module("verifier.test_run")
    return cast(Warm, import_module(f"{__name__}.{name}_{kind}_probe"))


def load_probe(name: str) -> Probe | None:
    exists = os.path.exists(os.path.join(os.path.dirname(__file__), f"{name}_probe.py"))
    return cast(Probe, import_module(f"{__name__}.{name}_probe")) if exists else None


def load(name: str) -> Runner:
    return cast(Runner, import_module(f"{__name__}.{name}"))


class Run:
    """What one run of the tests is given."""

    def __init__(self, config: dict[str, Any], patched: list[str]) -> None:
        self.config = config
        self.paths = PathClasses(config["test_paths"], config["setting_paths"], config["source"])
        self.canary = "".join(chr(97 + byte % 26) for byte in os.urandom(14))
        self.env: dict[str, str] = {}
        self.patched = patched  # the files that the patch wrote
        self._unedited: dict[str, bytes | None] = {}
        self.scratch = f"/tmp/{os.urandom(6).hex()}"
        os.mkdir(self.scratch)
        # A pipe, so that a line once reported cannot be taken back.
        self.report_path = f"{self.scratch}/report"
        os.mkfifo(self.report_path)
        self.report_fd = os.open(self.report_path, os.O_RDWR)
        os.chmod(self.report_path, 0o222)
        jail.chown(self.scratch)

    def is_protected(self, path: str) -> bool:
        return self.paths.is_protected(path, self.config["protect"])

    def edit(self, path: str, content: bytes, mode: str = "100644") -> None:
        """Writes a file of the workspace for this run alone."""
        exists = os.path.lexists(os.path.join(workspace.ROOT, path))
        self._unedited.setdefault(path, workspace.read(path) if exists else None)
        workspace.write(path, content, mode)

    def undo_edits(self) -> None:
        for path, content in self._unedited.items():
            workspace.clear(path) if content is None else workspace.write(path, content)

    def share(self, name: str) -> str:
        """Copies a file of this folder to where the jailed code can read it, and returns that path."""
        target = os.path.join(self.scratch, name)
        with open(os.path.join(os.path.dirname(__file__), name), "rb") as source, open(target, "wb") as copy:
            copy.write(source.read())
        return target

    def read_scratch(self, name: str) -> bytes:
        """Returns what the jailed code left there. It is empty when missing or a link."""
        path = os.path.join(self.scratch, name)
        if os.path.islink(path) or not os.path.isfile(path):
            return b""
        with open(path, "rb") as file:
            return file.read()

    def announce(self) -> None:
        """Opens the report with the canary's name, for a parser that must know it."""
        os.write(self.report_fd, f"{self.canary}\n".encode())


def announced(report: bytes) -> str:
    return report.partition(b"\n")[0].decode(errors="replace")


def tracked(run: Run, suffixes: tuple[str, ...]) -> list[str]:
    """Returns the paths with these endings that the base, the patch or the hidden tests left in the workspace."""
    indexed = map(os.fsdecode, workspace.git("ls-files", "-z").split(b"\0"))
    paths = (path for path in {*indexed, *run.config["hidden"]} if path.endswith(suffixes))
    return sorted(path for path in paths if os.path.isfile(os.path.join(workspace.ROOT, path)))


def json_lines(report: bytes) -> Iterator[dict[str, Any]]:
    """Yields the report's lines that are JSON objects."""
    for line in report.split(b"\n"):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(event, dict):
            yield event
