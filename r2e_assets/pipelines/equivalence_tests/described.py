"""With --llm: more inputs for a function, and a fuller description of it."""

import ast
from contextlib import suppress
from typing import Any

from r2e_assets.context import Context
from r2e_assets.context.asking import Prompt, ask, quoted
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Record
from r2e_assets.core.stage_records import Label
from r2e_assets.curation.instruction import compose
from r2e_assets.curation.rewrite import check_no_giveaway
from r2e_assets.languages.python.functions import Function
from r2e_assets.pipelines.equivalence_tests.widen import as_call

_PROMPT = Prompt(__package__, "describe_function", attempts=2)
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
        """Returns the description, if the model understood the function well enough to foresee most outcomes."""
        foreseen = {each.arguments for each in self.calls if _plain(each.outcome) == outcomes.get(each.arguments)}
        return self.description if len(foreseen) >= max(_MIN_FORESEEN, len(self.calls) / 2) else ""


def described(context: Context[Any], item: Label, function: Function) -> Described:
    """Asks the model. The result is empty without one, or without a usable reply."""

    def accept(reply: Described) -> Described:
        body = [line.decode(errors="replace") for line in function.lines[function.body]]
        cleaned = compose("", {"model": reply.description}, body)
        check_no_giveaway(cleaned)
        return Described(description=cleaned.text, calls=list(filter(_is_literal, reply.calls))[:_MAX_CALLS])

    if context.plan.settings.llm:
        with suppress(Skip):
            source = quoted(function.text())
            return ask(context, item, _PROMPT, Described, accept, path=function.module.path, source=source)
    return Described(description="", calls=[])


def _is_literal(given: Call) -> bool:
    """Calls are in the hidden tests, where the solution can read them, so they may hold no code."""
    call = as_call(given.arguments)
    return bool(call) and all(
        isinstance(node, _LITERAL) for each in ([*call.args, *call.keywords] if call else ()) for node in ast.walk(each)
    )


def _plain(outcome: str) -> str:
    """Spells an outcome as repr does."""
    call = as_call(outcome)
    return ast.unparse(call)[2:-1] if call else outcome.strip()
