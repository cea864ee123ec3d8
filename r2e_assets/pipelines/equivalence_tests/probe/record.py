"""Writes down the arguments that functions get while the repository's own tests run."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import itertools
import json
import linecache
import os
import random
import sys
from collections import Counter, deque
from contextlib import suppress
from typing import Any, Callable

from .outcomes import Unsupported, evaluate

MAX_CALLS = 120
_MAX_CALLS_A_TEST = 10
_MAX_LOOKS_A_TEST = 50
_MAX_ITEMS = 60
_MAX_CHARS = 600
_write, _environ = os.write, os.environ  # tests mock such things
_log = os.open("/logs/calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

random.seed(0)  # tests that draw their inputs then draw the same ones each time


def instrument(job: dict[str, Any]) -> None:
    """Edits the sandbox's throw-away copy of the source, so that each function is watched however it is imported."""
    for function in sorted(job["functions"], key=lambda each: -each["end"]):
        with open(function["path"], "rb") as file:
            lines = file.read().splitlines(keepends=True)
        name, key = function["name"], function["key"]
        lines.insert(function["end"], f"\nimport {__name__}\n{name} = {__name__}.watch({name}, {key!r})\n".encode())
        with open(function["path"], "wb") as file:
            file.write(b"".join(lines))


def watch(function: Callable[..., Any], key: str) -> Callable[..., Any]:
    seen: set[str] = set()
    looks: Counter[str] = Counter()
    kept: Counter[str] = Counter()

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if len(seen) < MAX_CALLS:
            test = _environ.get("PYTEST_CURRENT_TEST", "")
            looks[test] += 1
            if looks[test] <= _MAX_LOOKS_A_TEST and kept[test] < _MAX_CALLS_A_TEST:
                with suppress(Unsupported, Exception):
                    call = ", ".join([*map(source, args), *(f"{name}={source(each)}" for name, each in kwargs.items())])
                    if len(call) <= _MAX_CHARS and call not in seen:
                        seen.add(call)
                        kept[test] += 1
                        _write(_log, (json.dumps([key, call]) + "\n").encode())
        return function(*args, **kwargs)

    vars(watched).update({name: getattr(function, name) for name in dir(function) if name.startswith("cache_")})
    return watched


def source(value: Any) -> str:
    """Returns an expression that makes an equal value. Looking at the value never uses it up."""
    kind = type(value)
    if value is None or kind in (bool, int, str, bytes, bytearray, complex, range, slice):
        return repr(value)
    if kind is float:
        return repr(value) if value - value == 0 else f"float('{value}')"
    if kind in (list, tuple, set, frozenset, deque, dict) and len(value) <= _MAX_ITEMS:
        if kind is dict:
            return "{" + ", ".join(f"{source(key)}: {source(each)}" for key, each in value.items()) + "}"
        items = ", ".join(sorted(map(source, value)) if kind in (set, frozenset) else map(source, value))
        if kind is tuple:
            return f"({items}{',' * (len(value) == 1)})"
        limit = f", {value.maxlen}" if kind is deque else ""
        return f"[{items}]" if kind is list else f"{source(kind)}([{items}]{limit})"
    if kind.__module__ == "builtins" and kind.__name__.endswith("_iterator") and kind.__name__ != "callable_iterator":
        return f"iter({source(list(itertools.islice(copy.copy(value), _MAX_ITEMS + 1)))})"
    if kind.__module__ == "datetime":
        return repr(value)
    if kind.__module__ in ("decimal", "fractions", "pathlib") or kind is itertools.count:
        return f"{kind.__module__}.{value!r}"
    if getattr(value, "__name__", "") == "<lambda>":
        return _lambda(value.__code__)
    module = getattr(value, "__module__", None) or "builtins"
    if callable(value) and "test" not in module and module != "__main__":
        name = f"{module.lstrip('_')}.{value.__qualname__}".replace("builtins.", "")
        if name.partition(".")[0] in (*sys.modules, *vars(builtins)) and evaluate(name) is value:
            return name
    raise Unsupported


@functools.lru_cache(maxsize=None)
def _lambda(code: Any) -> str:
    """Returns the source of a lambda, if it needs nothing from around it."""
    text, nodes = _lambdas(code.co_filename)
    here = [node for node in nodes if node.lineno == code.co_firstlineno]
    if len(here) == 1:
        names = {node.id for node in ast.walk(here[0]) if isinstance(node, ast.Name)}
        if names <= {*code.co_varnames, *vars(builtins)} and not code.co_freevars:
            return f"({ast.get_source_segment(text, here[0])})"
    raise Unsupported


@functools.lru_cache(maxsize=None)
def _lambdas(path: str) -> tuple[str, list[ast.Lambda]]:
    text = "".join(linecache.getlines(path))
    return text, [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]
