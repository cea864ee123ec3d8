"""Loaded into a task's pytest while the task is built: runs tests alone, or as if elsewhere, or with coverage."""

from __future__ import annotations

import ast
import builtins
import ctypes
import datetime
import dis
import gc
import inspect
import json
import os
import socket
import sys
import threading
import time
from typing import Any, Generator

pytest: Any = sys.modules["pytest"]
_reporter: Any = sys.modules["r2e_pytest_plugin"]
_STEM = __file__[: -len("py")]
_ROOT = "/workspace/"
_LATER_SEC = 3700 * 86400 + 13 * 3600 + 37 * 60  # the year, month, day, weekday, hour and minute all differ
_TOOL = 4  # no kind of tool has this number for its own
_HOST = "another-host"

with open(f"{_STEM}json") as _file:
    _settings = json.load(_file)
_coverage = os.open(f"{_STEM}coverage", os.O_WRONLY | os.O_CREAT)
_write, _dumps, _clock = os.write, json.dumps, time.perf_counter  # tests mock such things
_LINES = {_ROOT + path: set(lines) for path, lines in _settings["lines"].items()}
_WANTS_ALL_LINES = bool(_LINES) and not any(_LINES.values())
_ran: set[str] = set()
_failed_functions: set[str] = set()
_seen: dict[str, str] = {}
_MOST_VALUE_CHARS = 400
_has_lines: dict[Any, bool] = {}  # by code object


class _Function:
    """Stands for a built-in function. Like one, it does not become a method when a class holds it."""

    def __init__(self, name: str, call: Any) -> None:
        self.__name__, self._call = name, call

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)


class _Recorder:
    """Stands for an expected value, and notes a result that differs. It takes one that could be written instead."""

    def __init__(self, key: str, expected: Any) -> None:
        self._key, self._expected = key, expected

    def __eq__(self, actual: object) -> bool:
        if actual == self._expected:
            return True
        text = _seen[self._key] = repr(actual)[:_MOST_VALUE_CHARS]
        # An empty result, a truth or a status of 0 is what the test is about, whatever its inputs.
        if type(actual) is not type(self._expected) or not self._expected or not actual or actual is True:
            return False
        return bool(ast.literal_eval(text) == actual)


def _move_the_clock() -> None:
    real_ns, local, utc, strftime = time.time_ns, time.localtime, time.gmtime, time.strftime

    def now() -> float:
        return real_ns() / 1e9 + _LATER_SEC

    def or_now(seconds: float | None) -> float:
        return now() if seconds is None else seconds

    functions: dict[str, Any] = {
        "time": now,
        "time_ns": lambda: real_ns() + _LATER_SEC * 10**9,
        "localtime": lambda seconds=None: local(or_now(seconds)),
        "gmtime": lambda seconds=None: utc(or_now(seconds)),
        "strftime": lambda form, moment=None: strftime(form, moment or local(now())),
    }
    for name, call in functions.items():
        setattr(time, name, _Function(name, call))

    def moved_now(kind: Any, tz: Any = None) -> Any:
        return kind.fromtimestamp(now(), tz)

    methods: list[tuple[type, str, Any]] = [
        (datetime.date, "today", lambda kind: kind.fromtimestamp(now())),
        (datetime.datetime, "now", moved_now),
        (datetime.datetime, "utcnow", lambda kind: kind.utcfromtimestamp(now())),
    ]
    for kind, name, call in methods:
        # The classes are changed in place, since tests would notice a subclass.
        gc.get_referents(vars(kind))[0][name] = classmethod(call)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _change_the_machine() -> None:
    real = os.uname()
    uname = os.uname_result((real.sysname, _HOST, "5.0.0-other", real.version, real.machine))
    processors = 1 if os.cpu_count() != 1 else 3
    changes: list[tuple[Any, str, Any]] = [
        (os, "uname", lambda: uname),
        (os, "cpu_count", lambda: processors),
        (os, "sched_getaffinity", lambda pid: set(range(processors))),
        (socket, "gethostname", lambda: _HOST),
    ]
    for module, name, call in changes:
        setattr(module, name, _Function(name, call))
    if "platform" in sys.modules:
        vars(sys.modules["platform"])["_uname_cache"] = None


def _is_beside_a_target(collection_path: Any, config: Any) -> bool | None:
    """From version 8, pytest looks at each file in a target's folder. It does not ask this of the target itself."""
    return True if collection_path.suffix == ".py" and all(each.endswith(".py") for each in config.args) else None


def pytest_runtestloop(session: Any) -> bool | None:
    if not _settings["alone"]:
        return None
    wanted = set(_settings["alone"])
    items = [item for item in session.items if item.nodeid in wanted]
    for item in [*session.items[:1], *items]:  # the first is a canary
        if not (child := os.fork()):
            try:
                _reporter._pid = os.getpid()
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    return True


def pytest_runtest_protocol(item: Any) -> Generator[None, None, None]:
    _report_shared_lines()
    started = _clock()
    _seen.clear()
    yield
    if _settings["coverage"] or _ran or _seen:
        entry = {"test": item.nodeid, "seconds": _clock() - started, "ran": sorted(_ran), "seen": _seen}
        _write(_coverage, (_dumps(entry) + "\n").encode())
    if _settings["decisive"].get(item.nodeid) == ("failed" if item.nodeid in _reporter._failed else "passed"):
        item.session.shouldfail = "the reward is decided"  # `shouldstop` would spend long on a traceback
    if _settings["most_failures"] and item.nodeid in _reporter._failed_tests:
        _failed_functions.add(item.nodeid.partition("[")[0])
        if _reporter._hung or len(_failed_functions) >= _settings["most_failures"]:
            item.session.shouldfail = "enough tests have failed"
    _ran.clear()


def pytest_fixture_setup(fixturedef: Any) -> Generator[None, None, None]:
    if fixturedef.scope == "function" or not _WANTS_ALL_LINES:
        yield
        return
    own = set(_ran)
    _start_afresh()
    yield
    _report_shared_lines()
    _ran.update(own)


def _report_shared_lines() -> None:
    """What runs on import, or in a fixture that tests share, may matter to any of them."""
    if _WANTS_ALL_LINES and _ran:
        _write(_coverage, (_dumps({"ran": sorted(_ran)}) + "\n").encode())
    _start_afresh()


def _start_afresh() -> None:
    _ran.clear()
    if _WANTS_ALL_LINES and hasattr(sys, "monitoring"):
        sys.monitoring.restart_events()


def _traced(item: Any) -> Generator[None, None, None]:
    threading.settrace(_on_call)
    sys.settrace(_on_call)
    yield
    sys.settrace(None)


def _on_call(frame: Any, event: str, argument: Any) -> Any:
    """A place is a function's name or, where lines are asked for, a line's number."""
    code = frame.f_code
    if not _LINES:
        if code.co_filename.startswith(_ROOT):
            _ran.add(f"{code.co_filename[len(_ROOT) :]}:{code.co_name}")
    elif code.co_filename in _LINES:
        if code not in _has_lines:
            _has_lines[code] = any(_is_wanted(code, line) for _, line in dis.findlinestarts(code))
        return _on_line if _has_lines[code] else None
    return None


def _is_wanted(code: Any, line: int | None) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED) if _WANTS_ALL_LINES else line in _LINES[code.co_filename]


def _on_line(frame: Any, event: str, argument: Any) -> Any:
    if _is_wanted(frame.f_code, frame.f_lineno):
        _ran.add(f"{frame.f_code.co_filename[len(_ROOT) :]}:{frame.f_lineno}")
    return _on_line


def _monitor_lines(monitoring: Any) -> None:
    """From Python 3.12, code without any of the lines can run at full speed."""

    def on_start(code: Any, offset: int) -> Any:
        if code.co_filename in _LINES:
            monitoring.set_local_events(_TOOL, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def on_line(code: Any, line: int) -> Any:
        if not _is_wanted(code, line):
            return monitoring.DISABLE
        _ran.add(f"{code.co_filename[len(_ROOT) :]}:{line}")
        return monitoring.DISABLE if _WANTS_ALL_LINES else None  # until the next test starts

    monitoring.use_tool_id(_TOOL, "r2e")
    monitoring.register_callback(_TOOL, monitoring.events.PY_START, on_start)
    monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(_TOOL, monitoring.events.PY_START)


pytest.hookimpl(tryfirst=True)(pytest_runtestloop)
pytest.hookimpl(hookwrapper=True)(pytest_runtest_protocol)
pytest.hookimpl(hookwrapper=True)(pytest_fixture_setup)
if _LINES and hasattr(sys, "monitoring"):
    _monitor_lines(sys.monitoring)
elif _settings["coverage"] or _LINES:
    pytest_runtest_setup = pytest_runtest_call = pytest.hookimpl(hookwrapper=True)(_traced)
    if _WANTS_ALL_LINES:
        sys.settrace(_on_call)  # until the first test has been set up
if getattr(pytest, "version_tuple", ()) >= (8,):
    pytest_ignore_collect = _is_beside_a_target
if _settings["records_values"]:
    vars(builtins)["r2e_seen"] = _Recorder
if _settings["elsewhere"]:
    _move_the_clock()
    _change_the_machine()
