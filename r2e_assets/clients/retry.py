"""Waits out a service's passing failures, and gives up with one clear line."""

import sys
from collections.abc import Callable, Mapping
from math import ceil
from random import uniform
from time import sleep, time

from r2e_assets.core.errors import Fault

MAX_WAIT_SEC = 900
_RATE_LIMIT_WAIT_SEC = 60  # when the service names none


class Busy(Exception):
    """Asking again may help, after `wait` seconds if the service said so."""

    tries = 4

    def __init__(self, why: str, wait: float = 0) -> None:
        super().__init__(why)
        self.wait = wait


def rate_limited(headers: Mapping[str, str]) -> Busy:
    """`headers` has lower-case names."""
    wait: float = _RATE_LIMIT_WAIT_SEC
    if (after := headers.get("retry-after", "")).isdecimal():
        wait = int(after)
    elif headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        wait = int(reset) - time() + 1
    return Busy("its rate limit is spent", max(wait, 1))


def with_retries[T](service: str, call: Callable[[], T]) -> T:
    tries = 0
    while True:
        try:
            return call()
        except Busy as busy:
            tries += 1
            if tries >= busy.tries or busy.wait > MAX_WAIT_SEC:
                when = f"in {ceil(busy.wait / 60)} min" if busy.wait else "later"
                raise Fault(f"{service} failed: {busy}; run this again {when} to go on from here") from None
            if busy.wait > 5:
                print(f"{service}: {busy}; waiting {ceil(busy.wait)} s", file=sys.stderr)
            sleep(busy.wait or min(2**tries, 32) * uniform(0.2, 0.4))
