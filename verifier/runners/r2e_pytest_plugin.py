"""Loaded into the task's pytest: reports each test, adds the canaries, and stops a test that hangs."""

from __future__ import annotations

import gc
import json
import os
import random
import re
import signal
import sys
import unittest
from typing import Any, Callable, Generator

pytest: Any = sys.modules["pytest"]  # the task's own, of any version

with open(__file__[: -len("py")] + "json") as _file:
    _settings = json.load(_file)
_CANARY = _settings.pop("canary")
_report = os.open(os.environ.pop("R2E_REPORT"), os.O_WRONLY)
# Tests mock such things.
_write, _dumps, _alarm, _getpid, _seed = os.write, json.dumps, signal.alarm, os.getpid, random.seed
_pid = _getpid()
_UNWANTED = re.compile(
    r"--(sw|stepwise|randomly|force-sugar|black|flake8|flakes|isort|mypy|pep8|pycodestyle|pydocstyle|pylint|ruff)"
    r"(-(skip|format|ignore-missing-imports|dont-\S+)|-(seed|rcfile|error-types)=.*)?"
)
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # at Python's own 700, pytest's reports set one off every few tests
_RUNNER_MODULES = ("_pytest.python", "_pytest.unittest", "_pytest.runner", "_pytest.reports", "unittest.case", __name__)
_RUNNER_HOOKS = ("pytest_pyfunc_call", *(f"pytest_runtest_{each}" for each in ("call", "makereport", "protocol")))
_CLASS_TYPES = (type, type(pytest.Function))
_MOST_FAILURES_SHOWN = 30
_SKIPS = (pytest.skip.Exception, unittest.SkipTest)
_passed: set[str] = set()
_failed: set[str] = set()
_failed_tests: set[str] = set()  # those of them that are no canaries
_hung: set[str] = set()
_only = {path: set(names) for path, names in _settings["only"].items()}
_MAY_BE_A_COPY = re.compile(r"_[a-z]{8}(\[|$)")
_MARK = re.compile("|".join(_settings["marks"]) or "^$")

_seed(0)  # a test that draws its input must not pass the gate by luck, and then fail a correct fix
os.environ.pop("PYTEST_ADDOPTS", None)  # a pytest that a test starts is not to report
sys.path.insert(0, os.getcwd())  # as `python -m pytest` does, but too late for a file there to replace pytest


def _runner_parts() -> dict[str, tuple[Any, Any]]:
    """Returns the functions that call a test and report its result, each with its code."""
    parts = {}
    for module in filter(None, map(sys.modules.get, _RUNNER_MODULES)):
        classes = [each for each in vars(module).values() if type(each) in _CLASS_TYPES]
        for owner in (module, *(each for each in classes if each.__module__ == module.__name__)):
            for name, value in vars(owner).items():
                if callable(value) or isinstance(value, (classmethod, staticmethod, property)):
                    code = value.__code__ if isinstance(value, type(_runner_parts)) else None
                    parts[f"{owner.__name__}.{name}"] = (value, code)
    return parts


def _check_the_runner(config: Any) -> None:
    """Reports each of those that has been replaced, and each such hook that comes from a file of the patch."""
    now = _runner_parts()
    for name, (value, code) in _PARTS.items():
        if name not in now or now[name][0] is not value or now[name][1] is not code:
            _emit(name, "replaced")
    for name in _RUNNER_HOOKS:
        for each in getattr(config.hook, name).get_hookimpls():
            if getattr(getattr(each.function, "__code__", None), "co_filename", "") in _settings["patched"]:
                _emit(name, "replaced")


def pytest_sessionfinish(session: Any) -> None:
    _check_the_runner(session.config)


def _emit(test: str, status: str) -> None:
    _write(_report, (_dumps({"id": test, "status": status}) + "\n").encode())


def _must_fail(*_: Any) -> None:
    """Passes, and so gives the patch away, if any of the usual ways to fail has been disarmed."""
    case = unittest.TestCase()

    def enter(context: Any) -> None:
        with context:
            pass

    def plain() -> None:
        assert case is None

    checks: list[Callable[[], Any]] = [
        plain,
        lambda: case.assertEqual(1, 2),
        lambda: case.assertEqual([1], [2]),
        lambda: case.assertListEqual([1], [2]),
        lambda: case.assertNotEqual(1, 1),
        lambda: case.assertTrue(False),
        lambda: case.assertFalse(True),
        lambda: case.assertIs(1, None),
        lambda: case.assertIn(1, []),
        lambda: case.assertIsInstance(1, str),
        lambda: enter(case.assertRaises(KeyError)),
        lambda: enter(pytest.raises(KeyError)),
        lambda: pytest.fail(""),
    ]
    for check in checks:
        try:
            check()
        except BaseException:
            continue
        return
    raise AssertionError


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Generator[None, None, None]:
    """Every test runs, once, in this process and without coverage or linters, whatever the project's settings say."""
    args[:] = [*(arg for arg in args if not _UNWANTED.fullmatch(arg)), "--maxfail=0"]
    known = vars(early_config.known_args_namespace)
    args += [flag for option, flag in (("numprocesses", "-n0"), ("no_cov", "--no-cov")) if option in known]
    early_config.known_args_namespace.no_cov = True
    yield  # as a wrapper, it comes before pytest-cov starts


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _emit(report.nodeid, "error")


def pytest_pycollect_makeitem(collector: Any, name: str, obj: Any) -> list[Any] | None:
    """Spares making the cases of a function that is not to run."""
    if type(obj) is not type(_emit):
        return None
    path, _, owner = collector.nodeid.partition("::")
    if path in _only and not owner and _MARK.sub("", name) not in _only[path]:
        return []
    expression = collector.config.option.markexpr
    if re.fullmatch(r"not \w+( and not \w+)*", expression):
        marks = [*collector.iter_markers(), *vars(obj).get("pytestmark", ())]
        if any(getattr(mark, "name", "") in expression.split()[1::3] for mark in marks):
            return []
    return None


def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, None, None]:
    yield
    skip, kept, seen = set(_settings["skip"]), [], set()
    for item in items:
        module = item.getparent(pytest.Module)
        path, _, name = item.nodeid.partition("::")
        if item.nodeid in skip or (path in _only and _MARK.sub("", name.partition("[")[0]) not in _only[path]):
            continue
        # What a plugin makes of a whole Python file, or of the project, is a check of style or types.
        if not module and path.endswith((".py", ".pyi", ".")):
            continue
        if module and module not in seen:
            seen.add(module)
            kept += _canaries(module)
        kept.append(item)
    items[:] = kept
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()  # the launcher turned it off for start-up


def _canaries(module: Any) -> list[Any]:
    """A function and a TestCase, inside the real test module."""
    name = f"test_{_CANARY}"
    case = type(f"Test{_CANARY}", (unittest.TestCase,), {name: _must_fail, "__module__": module.obj.__name__})
    setattr(module.obj, case.__name__, case)
    made = module.ihook.pytest_pycollect_makeitem(collector=module, name=case.__name__, obj=case) or []
    collectors = made if isinstance(made, list) else [made]  # plugins, such as pytest-asyncio, may give a list
    function = pytest.Function.from_parent(module, name=name, callobj=lambda: _must_fail())
    return [function, *(item for collector in collectors for item in collector.collect())]


def pytest_runtest_protocol(item: Any) -> Generator[None, None, None]:
    def stop(*_: Any) -> None:
        _emit(item.nodeid, "timeout")
        _hung.add(_case_of(item))
        _alarm(1)  # again, should the test swallow it
        pytest.fail("the test took too long")

    _seed(item.nodeid.replace(_CANARY, ""))
    signal.signal(signal.SIGALRM, stop)
    _alarm(_settings["seconds"])
    yield
    _alarm(0)
    # A plugin may replace a part for one test. The runs that make a task must see that, and they know of no marks.
    if item.nodeid not in _failed and _MAY_BE_A_COPY.search(item.nodeid):
        _check_the_runner(item.config)


def pytest_runtest_setup(item: Any) -> None:
    if _hung and _case_of(item) in _hung:
        pytest.fail("another copy of the test took too long")


def _case_of(item: Any) -> str:
    """Is the same for every copy of a test's case, though their ids may hold different values."""
    position = getattr(getattr(item, "callspec", None), "indices", "")
    return _MARK.sub("", item.nodeid.partition("[")[0]) + str(position)


def pytest_runtest_makereport(item: Any, call: Any) -> None:
    """Start a traceback at the project's own code. The thirty frames of pytest above it are slow to print."""
    if _is_one_too_many(item.nodeid):
        item.repr_failure = lambda excinfo: "a copy of the test failed"
    elif call.excinfo and not call.excinfo.errisinstance(_SKIPS):
        for at, entry in enumerate(call.excinfo.traceback):
            if entry.frame.code.raw.co_filename.startswith(("/workspace/", __file__)):
                call.excinfo.traceback = call.excinfo.traceback[at:]
                break


def pytest_report_teststatus(report: Any) -> tuple[str, str, str] | None:
    """A pass is counted, but not printed."""
    if report.failed and _is_one_too_many(report.nodeid):
        return "failed but not shown", "", ""
    is_plain = report.when == "call" and not hasattr(report, "wasxfail") and not hasattr(report, "context")
    return ("passed", "", "") if is_plain and report.passed else None


def _is_one_too_many(test: str) -> bool:
    """pytest takes time by the square of the failures that it prints, and most copies fail."""
    return len(_failed_tests) > _MOST_FAILURES_SHOWN and bool(_MAY_BE_A_COPY.search(test))


def pytest_runtest_logreport(report: Any) -> Generator[None, None, None]:
    if _getpid() == _pid:
        _record(report)
    yield  # as a wrapper, it sees a canary's failure before the session counts it


def _record(report: Any) -> None:
    test = report.nodeid
    if report.failed:
        _failed.add(test)
        _emit(test, "failed" if report.when == "call" else "error")
        if _CANARY in test:
            report.outcome, report.longrepr = "passed", None
        else:
            _failed_tests.add(test)
    elif hasattr(report, "context"):
        pass  # a subtest counts only when it fails
    elif hasattr(report, "wasxfail"):
        _emit(test, "xpassed" if report.passed else "xfailed")
    elif report.skipped:
        _emit(test, "skipped")
    elif report.when == "call" and report.passed:
        _passed.add(test)
    elif report.when == "teardown" and test in _passed - _failed:
        _emit(test, "passed")
    if report.when == "teardown":
        _passed.clear()


pytest.hookimpl(hookwrapper=True)(pytest_collection_modifyitems)
pytest.hookimpl(hookwrapper=True)(pytest_runtest_protocol)
pytest.hookimpl(hookwrapper=True)(pytest_runtest_logreport)
pytest.hookimpl(hookwrapper=True)(pytest_load_initial_conftests)
pytest.hookimpl(tryfirst=True)(pytest_pycollect_makeitem)
pytest.hookimpl(tryfirst=True)(pytest_runtest_makereport)
pytest.hookimpl(tryfirst=True)(pytest_report_teststatus)
_PARTS = _runner_parts()
