"""Runs many patches against one image without starting the test runner anew. It only screens: see trial.py."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

from r2e_assets.core.records import TestConfig, Trial
from r2e_assets.sandbox.base import Image, Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.session import Session
from r2e_assets.tasks.trial import RESULTS, grade, trial_of
from r2e_assets.tasks.write import warm_runner_files
from verifier import warm_probe as server

_START = f"""
mkdir -p {server.FOLDER}/shared && chmod 777 {server.FOLDER}/shared && mkfifo {server.REQUESTS} {server.REPLIES}
code='import gc, sys; gc.disable(); sys.path[0] = "/tests"; from verifier.warm_probe import serve; serve(*sys.argv[1:])'
exec 7<>{server.REPLIES}  # the server keeps this open, so the pipe ends when it does
PYTHONHASHSEED=0 setsid python -Bc "$code" "$R2E_RUNNER" "$R2E_KIND" >/dev/null 2>&1 &
"""
# With a time-out, bash's `read` can lose a line that it has already taken.
_RUN = f"""
exec 3<>{server.REQUESTS} 5<>{server.REPLIES} 4<{server.REPLIES} 5>&-
echo "$R2E_KEEP" >&3
read -u 4 state
[[ $state == {server.READY} ]]
"""
_START_TIMEOUT_SEC = 60
_MOST_FAILURES = 2  # of the warm runner itself, after which every run is cold


class WarmRunner:
    """Use it in a `with`, from one thread. What it cannot run warm, it runs through test.sh."""

    def __init__(self, image: Image, preloaded: Sequence[str] | None = None) -> None:
        """With `preloaded` it also keeps the project's settings and these of its files. That too needs a control."""
        self._image, self._preloaded = image, preloaded
        self._kind = "warm" if preloaded is None else "loaded"
        self._session: Session | None = None
        self._has_dependencies = False
        self._failures = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def grade(
        self, tests: Mapping[str, bytes], patch: bytes, seconds: float, keeps_dependencies: bool = False
    ) -> Trial:
        """A project may set a dependency up before it imports it, so only a caller with a control may keep those."""
        return self.warm_trial(tests, patch, seconds, keeps_dependencies) or grade(self._image, tests, patch, seconds)

    def warm_trial(
        self, tests: Mapping[str, bytes], patch: bytes, seconds: float, keeps_dependencies: bool
    ) -> Trial | None:
        """Returns None for what it cannot run."""
        config = TestConfig.model_validate_json(tests["config.json"])
        if not _suits(config, tests, self._kind) or self._failures >= _MOST_FAILURES:
            return None
        if self._has_dependencies and not keeps_dependencies:
            self._close()
        self._has_dependencies = keeps_dependencies
        trial = self._run(config.runner, tests, patch, seconds)
        return None if not trial or (trial.details or {}).get("exit_code") == server.UNSUITED else trial

    def _run(self, runner: str, tests: Mapping[str, bytes], patch: bytes, seconds: float) -> Trial | None:
        clock, session = time.monotonic(), self._session or self._start(runner)
        files = {f"/tests/{name}": content for name, content in tests.items() if not name.startswith("verifier/")}
        session.put({**files, server.PATCH: patch, f"{RESULTS}/reward.txt": b""})
        done = session.exec(_RUN, seconds, {"R2E_KEEP": "dependencies" if self._has_dependencies else "runner"})
        results = session.get(RESULTS, server.LOG) if session.is_open else {}
        trial = trial_of(self._image, done._replace(stdout=results.get(server.LOG, b"")), results, clock)
        if done.code or trial.error:
            self._failures += 1
            self._close()
        return None if trial.error else trial

    def _start(self, runner: str) -> Session:
        self._session = self._image.open()
        files = {f"/tests/{name}": content for name, content in warm_runner_files(runner, self._kind).items()}
        self._session.put({**files, server.PRELOADED: json.dumps(self._preloaded).encode()})
        self._session.exec(_START, _START_TIMEOUT_SEC, {"R2E_RUNNER": runner, "R2E_KIND": self._kind})
        return self._session

    def _close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None


class SharedRunners:
    """Keeps warm runners from one task to the next. Use it in a `with`, from any number of threads."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._held = sandbox, ExitStack()
        self._idle: defaultdict[str, list[WarmRunner]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def lent(self, environment: Environment) -> Iterator[WarmRunner]:
        try:
            runner = self._idle[environment.key].pop()
        except IndexError:
            image = self._held.enter_context(self._sandbox.image(environment))
            runner = self._held.enter_context(WarmRunner(image))
        yield runner
        self._idle[environment.key].append(runner)


def _suits(config: TestConfig, tests: Mapping[str, bytes], kind: str) -> bool:
    """A stored task may have an earlier release's verifier, and only that can say what the task pays."""
    own = warm_runner_files(config.runner, kind)
    is_current = all(own.get(name) == text for name, text in tests.items() if name.startswith("verifier/"))
    return bool(own) and is_current and not config.command and not config.rebuild
