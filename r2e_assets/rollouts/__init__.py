"""For trainers: a shell in a task, and its reward. See docs/agents.md."""

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.rollouts.asynchronous import AsyncRollout
from r2e_assets.rollouts.rollout import Done, Result, Rollout

__all__ = ["AsyncRollout", "Done", "Fault", "Result", "Rollout", "UserError"]
