"""`Rollout`, for asyncio."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Self

from r2e_assets.core.errors import UserError
from r2e_assets.rollouts.rollout import Done, Result, Rollout
from r2e_assets.rollouts.worker import Worker


class AsyncRollout:
    """Has the names of `Rollout`. Use it in an `async with`. To cancel `exec` ends its command."""

    def __init__(
        self,
        task_dir: str | os.PathLike[str],
        sandbox: str = "bubblewrap",
        agent: str = "rollout",
        model: str | None = None,
        labels: Mapping[str, object] | None = None,
        verifier_env: Mapping[str, str] | None = None,
    ) -> None:
        self._new_rollout = partial(Rollout, task_dir, sandbox, agent, model, labels, verifier_env)
        self._worker = Worker()
        self._opened: Rollout | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._worker.call(self._open)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def instruction(self) -> str:
        return self._rollout.instruction

    async def exec(self, command: str, timeout: float | None = None, env: Mapping[str, str] | None = None) -> Done:
        return await self._worker.call_cancellable(partial(self._rollout.exec, command, timeout, env))

    async def read(self, path: str | os.PathLike[str]) -> str:
        return await self._worker.call(partial(self._rollout.read, path))

    async def write(self, path: str | os.PathLike[str], content: str | bytes) -> None:
        await self._worker.call(partial(self._rollout.write, path, content))

    async def grade(self) -> Result:
        return await self._worker.call(self._rollout.grade)

    async def close(self) -> None:
        await self._worker.finish(self._close)

    @property
    def _rollout(self) -> Rollout:
        if not self._opened:
            raise UserError("this rollout is not open: use it in an `async with`")
        return self._opened

    def _open(self) -> None:
        self._opened = self._new_rollout()

    def _close(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened = None
