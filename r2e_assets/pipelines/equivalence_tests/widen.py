"""More calls, made from real ones by small changes that keep each argument's type. Nothing is evaluated."""

import ast
import random
from collections.abc import Sequence
from typing import Any

from r2e_assets.languages.python.definitions import parse

_MAX_CHARS = 800


def as_call(arguments: str) -> ast.Call | None:
    match parse(f"f({arguments})"):
        case ast.Module(body=[ast.Expr(value=ast.Call(func=ast.Name()) as call)]):
            return call
    return None


def widened(calls: Sequence[str], count: int) -> list[str]:
    """Returns up to `count` new calls. Equal input gives equal calls."""
    dice, found = random.Random(0), dict.fromkeys(calls)
    seeds = [call for call in calls if as_call(call)]
    known = len(found)
    for _ in range(6 * count if seeds else 0):
        call, donor = (as_call(dice.choice(seeds)) for _ in range(2))
        assert call and donor
        if dice.random() < 0.3:
            _borrow(call, donor, dice)
        for _ in range(dice.randint(1, 3)):
            if nodes := _changeable(call):
                _change(dice.choice(nodes), _changeable(donor), dice)
        if len(text := ast.unparse(call)[2:-1]) <= _MAX_CHARS:
            found[text] = None
        if len(found) == known + count:
            break
    return list(found)[known:]


def _borrow(call: ast.Call, donor: ast.Call, dice: random.Random) -> None:
    for at, other in enumerate(donor.args[: len(call.args)]):
        if type(other) is type(call.args[at]) and dice.random() < 0.5:
            call.args[at] = other
    named = {each.arg for each in call.keywords}
    call.keywords += [each for each in donor.keywords if each.arg not in named and dice.random() < 0.5]


def _changeable(node: ast.AST) -> list[Any]:
    found: list[Any] = [node] if isinstance(node, ast.Constant | ast.List | ast.Tuple) else []
    children = () if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
    return found + [each for child in children for each in _changeable(child)]


def _change(node: Any, donors: list[Any], dice: random.Random) -> None:
    if not isinstance(node, ast.Constant):
        node.elts = _rearranged(node.elts, node.elts, dice)
    elif isinstance(value := node.value, bool):
        node.value = not value
    elif isinstance(value, int):  # a sign is a node of its own, so what was not negative stays so
        node.value = abs(dice.choice([value + 1, value - 1, value + 2, 2 * value, value // 2, dice.randint(1, 9)]))
    elif isinstance(value, float):
        node.value = round(value * dice.choice([0.1, 0.5, 1.5, 10]) + dice.choice([0, 0.25, 1]), 6)
    elif isinstance(value, str | bytes):
        others = [each.value for each in donors if type(getattr(each, "value", None)) is type(value)]
        changed = _rearranged(value, dice.choice(others or [value]), dice)
        node.value = changed.swapcase() if dice.random() < 0.15 else changed


def _rearranged(items: Any, other: Any, dice: random.Random) -> Any:
    at, to = sorted(dice.randint(0, len(items)) for _ in range(2))
    return dice.choice(
        [
            items[:at] + items[at + 1 :],
            items[:to] + items[at:],
            items[at:] + items[:at],
            items[:at] + other[dice.randint(0, len(other)) :],
            items[at:to],
        ]
    )
