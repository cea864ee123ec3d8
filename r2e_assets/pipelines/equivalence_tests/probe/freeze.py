"""Finds the calls of one function whose outcomes can be relied on, and tries its mutants against them."""

from __future__ import annotations

import dis
import json
import os
import resource
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from typing import Any, Callable, Iterator

from .outcomes import Unsupported, arguments, load, outcome

_CPU_SEC = 0.25
_WALL_SEC = 10
_MAX_HANGS = 10
_MAX_EXTRA_BYTES = 1 << 30
_WORLD = ("posix", "time", "_socket", "_random", "random", "select")
_WORLD_NAMES = ("now", "today", "utcnow", "open", "id", "input")
_ELSEWHERE = {"PYTHONHASHSEED": "1", "TZ": "XYZ-11", "HOME": "/nonexistent", "COLUMNS": "37"}


def forked(work: Callable[[], Iterator[Any]]) -> list[Any]:
    """Runs `work` in its own process. Returns what it yields until it ends, crashes or takes too long over a step."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            with open("/proc/self/statm") as file:
                most = int(file.read().split()[0]) * resource.getpagesize() + _MAX_EXTRA_BYTES
            resource.setrlimit(resource.RLIMIT_AS, (most, most))
            signal.alarm(_WALL_SEC)
            signal.setitimer(signal.ITIMER_PROF, _CPU_SEC)
            for result in work():
                os.write(writer, (json.dumps(result) + "\n").encode())
                signal.alarm(_WALL_SEC)
                signal.setitimer(signal.ITIMER_PROF, _CPU_SEC)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as lines:
        results = [json.loads(line) for line in lines if line.endswith("\n")]
    os.waitpid(pid, 0)
    return results


def observe(function: Any, call: str, is_recorded: bool) -> tuple[str, str]:
    """Returns the outcome, and why it cannot be used if it cannot."""
    errors: list[Exception] = []
    touched = []

    def spy(frame: Any, event: str, called: Any) -> None:
        if event == "c_call" and called.__name__ != "fspath":
            module = called.__module__ or type(called.__self__).__module__
            outside = module in _WORLD or called.__name__ in _WORLD_NAMES
        else:
            outside = frame.f_code is type(os.environ).__getitem__.__code__
        # Looking for a translation, and finding none, is not a dependence on the machine.
        if outside and all(each.f_globals.get("__name__") != "gettext" for each, _ in traceback.walk_stack(frame)):
            touched.append(event)

    try:
        first, given = outcome(function, arguments(call), errors), arguments(call)  # it also does any lazy imports
        sys.setprofile(spy)
        second = outcome(function, given, [])
    except (Unsupported, Exception, SystemExit):
        return "", "unsupported"
    finally:
        sys.setprofile(None)
    if touched or first != second:
        return first, "unsteady"
    too_big = any(isinstance(error, (MemoryError, RecursionError)) for error in errors)
    return first, "accident" if too_big or not (is_recorded or all(map(_is_deliberate, errors))) else ""


def _is_deliberate(error: Exception) -> bool:
    """What an input of our own making breaks by accident is no part of the function's contract."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    if not step or isinstance(error, AssertionError):
        return False
    code = step.tb_frame.f_code
    return code.co_filename.startswith("/workspace/") and dis.opname[code.co_code[step.tb_lasti]] == "RAISE_VARARGS"


def killer(module: Any, name: str, mutant: str, frozen: dict[str, str]) -> str | None:
    """Returns the first call that tells the mutant apart: empty if none does, and None if it cannot be defined."""

    def work() -> Iterator[bool]:
        exec(f"from __future__ import annotations\n{mutant}", vars(module))
        yield True
        for call, expected in frozen.items():
            if outcome(getattr(module, name), arguments(call), []) != expected:
                return
            yield True

    steps = len(forked(work))
    return [None, *frozen, ""][steps]


def main() -> None:
    with open("/probe/job.json") as file:
        job = json.load(file)
    module, calls, recorded = load(job), job["calls"], set(job["recorded"])
    function = getattr(module, job["function"])
    seen: list[tuple[str, str]] = []

    def the_rest() -> Iterator[tuple[str, str]]:
        return (observe(function, call, call in recorded) for call in calls[len(seen) :])

    for _ in range(_MAX_HANGS):
        seen += forked(the_rest)
        if len(seen) >= len(calls):
            break
        seen.append(("", "slow"))
    frozen = {call: text for call, (text, fault) in zip(calls, seen) if call and not fault}

    # Again as grading does it, but backwards and on what looks like another machine.
    backwards = list(frozen)[::-1]
    again = subprocess.run(
        [sys.executable, "-m", f"{__package__}.outcomes"],
        input=json.dumps({**job, "calls": backwards}).encode(),
        stdout=subprocess.PIPE,
        env={**os.environ, **_ELSEWHERE},
    )
    steady = {}
    with suppress(ValueError):
        steady = {call: text for call, text in zip(backwards, json.loads(again.stdout)) if frozen[call] == text}
    unsteady = len(frozen) - len(steady) + sum(fault == "unsteady" for _, fault in seen)
    frozen = {call: text for call, text in frozen.items() if call in steady}
    killers = [killer(module, job["function"], mutant, frozen) for mutant in job["mutants"]]
    with open("/logs/result", "w") as file:
        json.dump({"outcomes": frozen, "unsteady": unsteady, "killers": killers}, file)


if __name__ == "__main__":
    main()
