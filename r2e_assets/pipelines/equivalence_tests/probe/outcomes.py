"""Calls a function, and writes down what came of it in one canonical way. Freezing and grading share this."""

from __future__ import annotations

import ast
import io
import json
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from importlib import import_module
from itertools import islice
from typing import Any, Callable

MAX_ITEMS = 50  # of an iterator, which may have no end
MAX_CHARS = 5000
_VALUE_MODULES = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")


class Unsupported(BaseException):
    """A value that cannot be written down."""


def load(job: dict[str, Any]) -> Any:
    sys.path.insert(0, os.path.join("/workspace", job["root"]))
    return import_module(job["module"])


def evaluate(expression: str) -> Any:
    """Returns the expression's value, after importing the modules that it names."""
    tree, modules = ast.parse(expression, mode="eval"), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            with suppress(ImportError):
                modules[node.value.id] = import_module(node.value.id)
    return eval(compile(tree, "<call>", "eval"), modules)


def arguments(call: str) -> Any:
    return evaluate(f"(lambda *args, **kwargs: (args, kwargs))({call})")


def outcome(function: Callable[..., Any], given: Any, errors: list[Exception]) -> str:
    """Makes one call and writes down its outcome. Whatever is raised on the way is added to `errors`."""
    args, kwargs = given
    mutable = [each for each in (*args, *kwargs.values()) if isinstance(each, (list, dict, set, bytearray, deque))]
    before = repr(mutable)
    with redirect_stdout(io.StringIO()) as printed:
        try:
            text = _show(function(*args, **kwargs), errors)
        except Exception as error:
            errors.append(error)
            text = _raises(error)
    if printed.getvalue():
        text += f", and prints {printed.getvalue()!r}"
    if repr(mutable) != before:
        text += f", and leaves its arguments as {_show(mutable, errors)[1:-1]}"
    return text


def _raises(error: Exception) -> str:
    return f"raises {type(error).__name__}"


def _show(value: Any, errors: list[Exception], depth: int = 0) -> str:
    def inner(each: Any) -> str:
        return _show(each, errors, depth + 1)

    if depth > 8:
        raise Unsupported
    if isinstance(value, float):  # another order of the same sums may change the last digits
        text = repr(float(f"{value:.9g}") + 0.0)
    elif isinstance(value, complex):
        text = f"complex({inner(round(value.real, 9))}, {inner(round(value.imag, 9))})"
    elif value is None or isinstance(value, (int, str, bytes, bytearray, range, slice)):
        text = repr(value)
    elif isinstance(value, dict):
        text = "{" + ", ".join(sorted(f"{inner(key)}: {inner(each)}" for key, each in value.items())) + "}"
    elif isinstance(value, (set, frozenset)):
        text = "{" + ", ".join(sorted(map(inner, value))) + "}" if value else "set()"
    elif isinstance(value, tuple):
        text = f"({', '.join(map(inner, value))}{',' * (len(value) == 1)})"
    elif isinstance(value, (list, deque)):
        text = ("deque([{}])" if isinstance(value, deque) else "[{}]").format(", ".join(map(inner, value)))
    elif isinstance(value, Iterator):
        items: list[str] = []
        try:
            for each in islice(value, MAX_ITEMS):
                items.append(inner(each))
        except Exception as error:
            errors.append(error)
            if not items:  # it is all one whether a function checks its arguments at once or on the first step
                return _raises(error)
            items.append(f"<{_raises(error)}>")
        text = f"iter([{', '.join(items)}{', ...' * (len(items) == MAX_ITEMS)}])"
    elif type(value).__module__.partition(".")[0] in _VALUE_MODULES:
        text = repr(value)
    else:
        raise Unsupported
    if len(text) > MAX_CHARS:
        raise Unsupported
    return text


def main() -> None:
    """Reads a job from standard input, and prints its calls' outcomes."""
    job, results = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    function = getattr(load(job), job["function"])
    with results:
        json.dump([outcome(function, arguments(call), []) for call in job["calls"]], results)


if __name__ == "__main__":
    main()
