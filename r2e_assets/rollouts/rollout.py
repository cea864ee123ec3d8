"""One attempt at a task: the agent's session, and then the reward."""

import errno
import os
import threading
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.records import Trial
from r2e_assets.rollouts.ready import ready_task
from r2e_assets.sandbox.base import Preopened
from r2e_assets.sandbox.session import Refused, Session
from r2e_assets.tasks.trial import NotCollected, collect, grade, needs_network

_CANNOT_RUN = 126  # as a shell reports it


@dataclass(frozen=True)
class Done:
    """How a command ended. The last megabyte of each stream is kept."""

    code: int
    stdout: str
    stderr: str
    stopped: str = ""  # the cap that ended it, if one did: time, memory, processes or disk


@dataclass(frozen=True)
class Result:
    reward: float
    details: dict[str, Any]  # the content of reward-details.json; empty for a task that pays only 0 or 1
    patch: str
    trial_id: str  # its row in the warehouse
    log: str  # the verifier's output. It shows the hidden tests, so keep it from the agent


class Rollout:
    """A running copy of a task. Use it in a `with`, or call `close`.

    What the agent does gives a result. Fault means that the sandbox or the verifier failed, and is never a reward.
    """

    def __init__(
        self,
        task_dir: str | os.PathLike[str],
        sandbox: str = "bubblewrap",
        agent: str = "rollout",
        model: str | None = None,
        labels: Mapping[str, object] | None = None,
        verifier_env: Mapping[str, str] | None = None,
    ) -> None:
        """`agent`, `model` and `labels` are recorded with the reward. `verifier_env` has the diff reward's settings."""
        if not isinstance(labels, Mapping | None):
            raise UserError('labels must be a mapping, such as {"step": 400}')
        self._agent, self._model, self._verifier_env = agent, model, verifier_env
        self._labels = {str(name): str(value) for name, value in (labels or {}).items()}
        self._started_at, self._clock = datetime.now(UTC), time.monotonic()
        self._ready = ready_task(Path(task_dir), sandbox)
        self._result: Result | None = None
        self._grading = threading.Lock()
        self._session = self._ready.image.open()
        self._close = weakref.finalize(self, self._session.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def instruction(self) -> str:
        return self._ready.instruction

    @property
    def session(self) -> Session:
        """The agent's session, for work that may change what there is to grade."""
        self._check_open()
        self._result = None
        return self._session

    def exec(
        self,
        command: str,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cancel: threading.Event | None = None,
    ) -> Done:
        """Runs a command in a new bash, in /workspace. The default `timeout` is the task's, for all of the work."""
        seconds = self._ready.task.agent_timeout_sec if timeout is None else timeout
        return run_command(self.session, command, seconds, env, cancel)

    def read(self, path: str | os.PathLike[str]) -> str:
        """Returns a file's text, which `write` turns into the same bytes. Raises OSError as `open` would."""
        self._check_open()
        try:
            return self._session.read(os.fspath(path)).decode(errors="surrogateescape")
        except Refused as refusal:
            raise _os_error(refusal, path) from None

    def write(self, path: str | os.PathLike[str], content: str | bytes) -> None:
        """Writes a file, and makes its folders. Raises OSError as `open` would."""
        data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        try:
            self.session.put({os.fspath(path): data})
        except Refused as refusal:
            raise _os_error(refusal, path) from None

    def grade(self) -> Result:
        """Ends the agent's processes, grades its patch in a fresh copy of the task, and records the trial.

        To call it again with no work in between gives the same result, and records nothing more.
        """
        with self._grading:
            if not self._result:
                self._result = self._graded(self.session)
            return self._result

    def close(self) -> None:
        self._close()

    def _check_open(self) -> None:
        if not self._close.alive:
            raise UserError("this rollout is closed")

    def _graded(self, session: Session) -> Result:
        ready = self._ready
        verifier = Preopened(ready.image, needs_network(ready.tests, self._verifier_env))
        try:
            patch, note = self._collected(session)
            trial = grade(verifier, ready.tests, patch, ready.task.verifier_timeout_sec, self._verifier_env)
        finally:
            verifier.remove()
        details = {**trial.details, "patch_status": "not_collected"} if note and trial.details else trial.details
        self._record(trial.replace(patch=patch, details=details))
        if trial.reward is None:
            raise Fault(trial.error)
        return Result(trial.reward, details or {}, patch.decode(errors="surrogateescape"), trial.id, note + trial.log)

    def _collected(self, session: Session) -> tuple[bytes, str]:
        """Returns the patch, or else why there is none.

        An agent that wrecks its own sandbox has done no work. To raise would let a policy escape a low reward.
        """
        if session.ended_at_cap:
            return b"", f"the session was ended at the cap on {session.ended_at_cap}\n"
        try:
            return collect(session, self._ready.task), ""
        except (NotCollected, Refused) as failure:
            if os.strerror(errno.ENOSPC) in str(failure):  # the machine's own disk
                raise
            return b"", f"{failure}\n"

    def _record(self, trial: Trial) -> None:
        seconds = round(time.monotonic() - self._clock, 3)
        who = {"agent": self._agent, "model": self._model, "labels": self._labels}
        self._ready.record(trial.replace(**who, started_at=self._started_at, seconds=seconds))


def run_command(
    session: Session, command: str, seconds: float, env: Mapping[str, str] | None, cancel: threading.Event | None
) -> Done:
    """Runs an agent's command. One that cannot start, or is stopped, says so on standard error as a shell would."""
    try:
        done = session.exec(command, seconds, env, cancel)
    except Refused as refusal:
        return Done(_CANNOT_RUN, "", f"bash: {refusal.reason}\n")
    stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    if done.stopped:
        stderr += f"\nThe command was stopped at the cap on {done.stopped}.\n"
    return Done(done.code, stdout, stderr, done.stopped)


def _os_error(refusal: Refused, path: str | os.PathLike[str]) -> OSError:
    code = refusal.errno or errno.EINVAL
    return OSError(code, os.strerror(code), os.fspath(path))
