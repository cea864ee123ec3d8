"""Tells a set-up that is broken from one that an outage or a time-out stopped."""

import re

from r2e_assets.core.errors import Fault
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC
from r2e_assets.sandbox.session import Session

_LOG_END_CHARS = 4000
_OUTAGE = re.compile(
    r"dns error|name resolution|Name or service not known|resolve host|no such host|EAI_AGAIN|ENOTFOUND"
    r"|ECONN(REFUSED|RESET)|ETIMEDOUT|socket hang up|Empty reply from server|early EOF|RPC failed"
    r"|[Cc]onnection (refused|reset|timed out|closed|aborted)|[Nn]etwork is unreachable|operation timed out"
    r"|i/o timeout|Read timed out|Failed to connect to|error sending request|invalid peer certificate"
    r"|\b(429 Too Many|50[0234] (Internal|Bad|Service|Gateway))|(returned error:|too many|code E) ?(429|50[0234])\b"
    r"|No space left on device|Disk quota exceeded|the base commit cannot be fetched"
)


class BuildFailed(Exception):
    """The repository's own set-up failed, and would fail again."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log


def set_up(session: Session, script: str) -> None:
    """Runs one set-up step. Raises BuildFailed or Fault."""
    done = session.exec(f"exec 2>&1\n{script}", BUILD_TIMEOUT_SEC)
    if done.code or done.stopped:
        raise setup_failure(done.log, done.stopped)


def setup_failure(log: str, stopped: str = "") -> BuildFailed | Fault:
    """Returns the error for a set-up step that failed. `stopped` names the cap that ended it, if one did."""
    if stopped == "time":
        return Fault(f"a set-up step ran out of time\n{log}")
    if found := _OUTAGE.search(log[-_LOG_END_CHARS:]):
        return Fault(f"set-up failed through the network or the disk ({found[0]})\n{log}")
    return BuildFailed(f"{log}\nstopped at the cap on {stopped}" if stopped else log)
