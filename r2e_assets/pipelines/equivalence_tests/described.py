"""With --llm: more inputs for a function, and a fuller description of it."""

import ast
from contextlib import suppress
from typing import Any

from r2e_assets.curation.instruction import compose
from r2e_assets.errors import Skip
from r2e_assets.models import Item, Record
from r2e_assets.pipelines.asking import ask, quoted
from r2e_assets.pipelines.base import Context
from r2e_assets.pipelines.equivalence_tests.functions import Function
from r2e_assets.pipelines.equivalence_tests.widen import as_call
from r2e_assets.pipelines.rewrite import check_no_giveaway

_MAX_CALLS = 40
_MIN_FORESEEN = 3
_LITERAL = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.USub, ast.Load, ast.keyword)


class Call(Record):
    arguments: str
    outcome: str


class Described(Record):
    description: str
    calls: list[Call]

    def trusted(self, outcomes: dict[str, str]) -> str:
        """The description, if the model understood the function well enough to foresee most of its calls' outcomes."""
        foreseen = {each.arguments for each in self.calls if _plain(each.outcome) == outcomes.get(each.arguments)}
        return self.description if len(foreseen) >= max(_MIN_FORESEEN, len(self.calls) / 2) else ""


def described(context: Context[Any], item: Item, function: Function) -> Described:
    """Empty without a model, or without a usable reply."""

    def accept(reply: Described) -> Described:
        body = [line.decode(errors="replace") for line in function.lines[function.body]]
        cleaned = compose("", {"model": reply.description}, body)
        check_no_giveaway(cleaned)
        return Described(description=cleaned.text, calls=list(filter(_is_literal, reply.calls))[:_MAX_CALLS])

    if context.plan.settings.llm:
        with suppress(Skip):
            source = quoted(function.text())
            return ask(
                context, item, "describe_function", Described, accept, 2, path=function.module.path, source=source
            )
    return Described(description="", calls=[])


def _is_literal(given: Call) -> bool:
    """Calls are in the hidden tests, where the solution can read them, so they may hold no code."""
    call = as_call(given.arguments)
    return bool(call) and all(
        isinstance(node, _LITERAL) for each in ([*call.args, *call.keywords] if call else ()) for node in ast.walk(each)
    )


def _plain(outcome: str) -> str:
    """Spelled as repr spells it."""
    call = as_call(outcome)
    return ast.unparse(call)[2:-1] if call else outcome.strip()
