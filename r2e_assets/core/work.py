"""What long-running work has in common: progress, parallel jobs, and failures that stop only one item."""

import os
from collections.abc import Callable, Sequence

Progress = Callable[[str, int, int], None]  # what is going on, how many are done, out of how many


def no_progress(step: str, done: int, total: int) -> None:
    """Reports nothing."""


def job_count(asked: int) -> int:
    return asked or len(os.sched_getaffinity(0))


def attempt[**P, T](work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | Exception:
    """Returns the result, or the exception in place of raising it."""
    try:
        return work(*args, **kwargs)
    except Exception as error:
        return error


def singly[T](items: Sequence[T]) -> list[list[T]]:
    """Puts each item in a batch of its own."""
    return [[item] for item in items]
