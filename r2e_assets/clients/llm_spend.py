"""What a model's tokens cost, and the cap on one command's spending."""

import os
import re
from dataclasses import dataclass

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import digest, write_atomic
from r2e_assets.core.home import Home

# US dollars for a million input and a million output tokens.
_PRICES = {
    "claude-haiku-4-5": (1.0, 5.0),
    "claude-sonnet-4-5": (3.0, 15.0),
    "claude-sonnet-4-6": (3.0, 15.0),
    "claude-opus-4-5": (5.0, 25.0),
    "claude-opus-4-6": (5.0, 25.0),
}
_UNLISTED = (15.0, 75.0)  # high, so that the cap is reached too soon and not too late


def price_of(model: str) -> tuple[float, float]:
    if not (given := os.environ.get("R2E_LLM_PRICE")):
        return _PRICES.get(re.sub(r"-\d{8}$", "", model), _UNLISTED)
    if not (found := re.fullmatch(r"\s*\$?(\d*\.?\d+)\s*,\s*\$?(\d*\.?\d+)\s*", given)):
        raise UserError(f"R2E_LLM_PRICE={given} is not INPUT,OUTPUT in dollars for a million tokens, such as 3,15")
    return float(found[1]), float(found[2])


@dataclass(frozen=True)
class Budget:
    """Shared by every thread and process that has its name. A request's worst case is charged before it is sent."""

    home: Home
    name: str
    cap_usd: float

    def charge(self, usd: float) -> None:
        self._add(usd, self.cap_usd)

    def correct(self, usd: float) -> None:
        self._add(usd, float("inf"))

    def _add(self, usd: float, most: float) -> None:
        path = self.home.cached("budgets", digest(self.name))
        with self.home.lock("budget", self.name):
            total = usd + (float(path.read_text()) if path.exists() else 0)
            if total > most:
                raise Fault(
                    f"the next model call could pass --max-spend-usd {self.cap_usd:g}: run again to go on"
                    " (R2E_LLM_PRICE sets the model's price)"
                )
            write_atomic(path, repr(round(total, 9)))
