"""The ways in which work stops. One is never booked as another."""

from pathlib import Path


class UserError(Exception):
    """The user can put this right. The message is one line, and it ends the command."""


class Damaged(UserError):
    """A stored file cannot be read, and r2e cannot make it again by itself."""

    def __init__(self, path: Path, remedy: str) -> None:
        super().__init__(f"{path} is damaged: {remedy}")


class Fault(Exception):
    """The sandbox, the network or the disk failed. This is recorded as an error, never cached, and tried again."""


class Skip(Exception):
    """The item cannot become a task, and will not on a rerun either."""

    def __init__(self, reason: str, detail: str = "", log: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail, self.log = reason, detail, log


class Inconclusive(Skip):
    """The item could not be judged, as when its set-up fails. That is no evidence against its earlier task."""


class NotApplicable(Exception):
    """The pipeline has nothing to offer for this repository. The partition ends cleanly, with this reason."""
