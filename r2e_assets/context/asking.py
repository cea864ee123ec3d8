"""How a pipeline puts a question to the model, and puts it again when the answer fails a check."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from r2e_assets.clients.llm import Model, NoAnswer
from r2e_assets.clients.llm_providers import Provider, Reply
from r2e_assets.clients.llm_spend import Budget
from r2e_assets.context import Context
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Record
from r2e_assets.core.stage_records import Label
from r2e_assets.core.templating import render
from r2e_assets.warehouse.tables import MODEL_CALLS

MAX_TOKENS = 4096
MAX_QUOTED_CHARS = 12_000
MAX_LOG_CHARS = 4000


class Prompt(NamedTuple):
    """A question to the model. Its text is PURPOSE.md in the package's templates."""

    package: str | None
    purpose: str
    attempts: int


def ask[Shape: Record, T](
    context: Context[Any],
    item: Label,
    question: Prompt,
    shape: type[Shape],
    accept: Callable[[Shape], T],
    /,
    **values: Any,
) -> T:
    """Returns what `accept` makes of the reply. It turns one down by raising Skip, which the model is then shown."""
    settings, (package, purpose, attempts) = context.plan.settings, question

    def record(reply: Reply, cost: float) -> None:
        row = reply.model_dump(exclude={"text"}) | {"cost_usd": cost, "called_at": datetime.now(UTC)}
        row |= {"call_id": uuid.uuid4().hex, "task_id": context.task_id(item), "purpose": purpose}
        context.rows.add(MODEL_CALLS, [{**row, "model": settings.llm}])

    budget = Budget(context.home, context.budget, settings.max_spend_usd)
    model = Model(Provider.named(settings.llm, settings.llm_endpoint), budget, record)
    first_prompt = prompt = render(package, f"{purpose}.md", **values)
    # A log has times and scratch names in it, which would make a rerun pay again.
    known_by = item.key + render(package, f"{purpose}.md", **{**values, "log": ""})
    for attempt in range(2, attempts + 2):
        reply = None
        try:
            reply = model.ask(prompt, shape, MAX_TOKENS, known_by)
            return accept(reply)
        except Skip as skip:
            last = skip
            if isinstance(skip, NoAnswer) and skip.reason != "model_invalid_reply":
                break
            known_by += f"\n{skip.reason}"
            log = skip.log[-MAX_LOG_CHARS:]
            prompt = first_prompt + render(__package__, "again.md", attempt=attempt, reply=reply, skip=skip, log=log)
    raise last


def quoted(text: str | bytes) -> str:
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return text if len(text) <= MAX_QUOTED_CHARS else f"{text[:MAX_QUOTED_CHARS]}\n[the rest is cut]"
