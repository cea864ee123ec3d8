"""The three ways in which work stops. They are never booked as one another."""


class UserError(Exception):
    """Something the user can put right. The message is one line, and ends the command."""


class Fault(Exception):
    """A failure of ours: sandbox, network or disk. It is recorded as an error, never cached, and tried again."""


class Skip(Exception):
    """The item cannot become a task, and will not on a rerun either."""

    def __init__(self, reason: str, detail: str = "", log: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail, self.log = reason, detail, log


class NotApplicable(Exception):
    """The pipeline has nothing to offer for this repository. The partition ends cleanly, with this reason."""
