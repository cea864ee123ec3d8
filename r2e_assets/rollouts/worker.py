"""Lets a coroutine wait for a session's calls, which block."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class Worker:
    """Runs calls in order, on a thread of its own. The event loop's pool is too small for many long commands."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "r2e-rollout")
        self._cancels: set[threading.Event] = set()
        self._is_finished = False

    async def call[T](self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(work))

    async def call_cancellable[T](self, work: Callable[[threading.Event], T]) -> T:
        """Gives `work` an event, which is set if the coroutine is cancelled or the worker is finished."""
        cancel = threading.Event()
        self._cancels.add(cancel)
        try:
            return await self.call(lambda: work(cancel))
        finally:
            cancel.set()
            self._cancels.discard(cancel)

    async def finish(self, clean_up: Callable[[], None]) -> None:
        """Runs `clean_up` after the call that is under way, even if this coroutine is cancelled."""
        if self._is_finished:
            return
        self._is_finished = True
        for cancel in self._cancels:
            cancel.set()
        cleaned = asyncio.wrap_future(self._thread.submit(clean_up))
        self._thread.shutdown(wait=False)
        await asyncio.shield(cleaned)
