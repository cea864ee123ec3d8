"""Where a repository's code runs."""

from importlib import import_module

from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.sandbox.base import Sandbox

# In the order that `auto` tries them: Docker first, since that is what Harbor will run.
SANDBOXES = {"docker": "Docker", "bubblewrap": "Bubblewrap"}


def open_sandbox(name: str, home: Home) -> Sandbox:
    """Raises UserError, with the remedy, when it cannot work on this machine."""
    if name != "auto" and name not in SANDBOXES:
        raise UserError(f"there is no sandbox {name!r}: choose from {', '.join(SANDBOXES)} and auto")
    if name != "auto":
        sandbox: Sandbox = getattr(import_module(f"{__name__}.{name}"), SANDBOXES[name])(home)
        return sandbox
    reasons = []
    for each in SANDBOXES:
        try:
            return open_sandbox(each, home)
        except UserError as error:
            reasons.append(str(error))
    raise UserError(f"no sandbox works here: {'; '.join(reversed(reasons))}")
