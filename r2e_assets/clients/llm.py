"""Asks a model for a structured reply: cached, retried, and within a budget."""

import json
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from r2e_assets.clients.llm_providers import Failed, Provider, Reply
from r2e_assets.clients.llm_spend import Budget, price_of
from r2e_assets.core import cache
from r2e_assets.core.errors import Fault, Inconclusive, UserError
from r2e_assets.core.files import digest, write_atomic
from r2e_assets.core.records import Record, in_one_line

ATTEMPTS = 5
_MAX_PAUSE_SEC = 60
_FRAMING_TOKENS = 1000  # what a server may add around the prompt
_TOO_LONG = re.compile(r"(?i)context.(length|size|window)|too (long|large)")


class NoAnswer(Inconclusive):
    """The model replied, but not with anything that can be used."""


@dataclass(frozen=True)
class Model:
    provider: Provider
    budget: Budget
    record: Callable[[Reply, float], None]  # told of each request that was sent, and its cost

    def ask[Shape: Record](self, prompt: str, shape: type[Shape], max_tokens: int, known_by: str = "") -> Shape:
        """The cache goes by `known_by` where the prompt holds something that differs from run to run."""
        schema = shape.model_json_schema()
        name = digest(self.provider.model, self.provider.endpoint, known_by or prompt, schema)
        prompt += f"\nReply with one JSON object and nothing else. Its schema:\n{json.dumps(schema)}"
        reply = self._cached(name, prompt, shape, max_tokens)
        if reply.status == "cut_off":
            reply = self._cached(name, prompt, shape, 2 * max_tokens)
        if reply.status != "ok":
            raise NoAnswer(f"model_{reply.status}", log=reply.text)
        return shape.model_validate_json(reply.text)

    def _cached(self, name: str, prompt: str, shape: type[Record], max_tokens: int) -> Reply:
        home, key = self.budget.home, digest(name, max_tokens)
        path = home.cached("replies", key)
        with home.lock("reply", key):
            if not (reply := cache.load(path, Reply)):
                reply = self._retried(prompt, shape, max_tokens)
                write_atomic(path, reply.model_dump_json())  # durably, since it was paid for
        return reply

    def _retried(self, prompt: str, shape: type[Record], max_tokens: int) -> Reply:
        schema: dict[str, Any] | None = shape.model_json_schema()
        name = self.provider.model
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return self._paid(prompt, shape, schema, max_tokens)
            except Failed as failed:
                last = failed.message
                if failed.code in (401, 403):
                    raise UserError(f"{name} refused the key in {self.provider.key_variable}: {last}") from None
                if failed.code == 404:
                    raise UserError(f"the server has no model {name}, or its address is wrong: {last}") from None
                if failed.code in (400, 413) and _TOO_LONG.search(last):
                    return Reply(status="prompt_too_long", text=last)
                if failed.code in (400, 422) and schema:
                    schema = None  # not every server can enforce one, and the prompt holds it too
                elif 0 < failed.code < 500 and failed.code not in (408, 409, 429):
                    break
                elif attempt < ATTEMPTS:
                    asked = failed.retry_after
                    pause = int(asked) if asked.isdecimal() else 2**attempt * random.uniform(0.25, 0.5)
                    time.sleep(min(pause, _MAX_PAUSE_SEC))
        raise Fault(f"no reply from {name}: {last}")

    def _paid(self, prompt: str, shape: type[Record], schema: dict[str, Any] | None, max_tokens: int) -> Reply:
        most_input = len(f"{prompt}{schema}".encode(errors="replace")) + _FRAMING_TOKENS  # no token is under a byte
        worst = self._cost(most_input, max_tokens)
        self.budget.charge(worst)
        try:
            reply = _checked(self.provider.send(prompt, schema, max_tokens), shape)
        except Failed as failed:
            self.budget.correct(0 if failed.maybe_billed else -worst)
            self.record(
                Reply(status=f"http_{failed.code}" if failed.code else "network"), worst if failed.maybe_billed else 0
            )
            raise
        unknown = reply.input_tokens is None or reply.output_tokens is None
        cost = worst if unknown else self._cost(reply.input_tokens or 0, reply.output_tokens or 0)
        self.budget.correct(cost - worst)
        self.record(reply, cost)
        return reply

    def _cost(self, input_tokens: int, output_tokens: int) -> float:
        per_input, per_output = price_of(self.provider.model)
        return (max(input_tokens, 0) * per_input + max(output_tokens, 0) * per_output) / 1e6


def _checked(reply: Reply, shape: type[Record]) -> Reply:
    """A server that does not enforce the schema may put thinking, prose or a code fence around the object."""
    if reply.status != "ok":
        return reply
    text = reply.text if reply.text.lstrip().startswith("{") else reply.text.split("</think>", 1)[-1]
    text = text[text.find("{") : text.rfind("}") + 1].encode(errors="replace").decode()
    try:
        shape.model_validate_json(text)
    except ValidationError as error:
        return reply.replace(status="invalid_reply", text=in_one_line(error))
    return reply.replace(text=text)
