"""pytest in the warm runner."""

from __future__ import annotations

import _imp
import contextlib
import hashlib
import marshal
import os
import shlex
import sys
import sysconfig
import warnings
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Callable, Container

from verifier import workspace

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# What these do when they are imported depends on the moment: they read the clock or the streams, or start something.
_NEVER_KEPT = ("__main__", "readline", "logging.config", "multiprocessing", "this", "antigravity")
_tried: set[str] = set()


def load(folder: str, with_dependencies: bool) -> None:
    """Imports pytest, and the modules from outside the project that earlier runs imported."""
    if "pytest" not in sys.modules:
        import_module("pytest")
        _register_own_plugins()
    new = imported_by_runs(folder)
    import_all([name for name, path in new if _is_standard(path) or name.startswith(("_pytest.", "pygments"))])
    if with_dependencies and (names := [name for name, _ in new if name not in _tried]):
        _tried.update(names)
        if _leaves_the_project_unloaded(names):
            import_all(names)
    if _is_the_project_loaded():
        sys.exit("pytest itself imports the project, so no run of it can be warm")


def run(folder: str, script: str) -> None:
    """Does in this process what the script's last line would do in a new one."""
    os.closerange(3, 256)
    enter(shlex.split(script.rpartition("\n")[2])[1:])
    finish(folder, sys.modules["pytest"].main)


def imported_by_runs(folder: str) -> list[tuple[str, str]]:
    """Returns the name and path of each outside module that a run has imported, and this process has not."""
    used = [line.split(" ", 1) for line in _read(f"{folder}/shared/modules").decode().splitlines()]
    return [(name, path) for name, path in used if name not in _tried and not name.startswith(_NEVER_KEPT)]


def enter(words: list[str]) -> None:
    """Makes this process look like one that was started with the launcher and these arguments."""
    os.chdir(workspace.ROOT)
    sys.argv = words
    sys.path[:] = [os.path.dirname(words[0]), *(path for path in sys.path if path != "/tests")]
    sys.modules["__main__"] = launcher = ModuleType("__main__")
    launcher.__file__ = words[0]


def finish(folder: str, run_tests: Callable[[], int]) -> None:
    """Runs the tests, notes what they imported, and exits."""
    _keep_compiled_code(f"{folder}/shared")
    known, pid, open_file = set(sys.modules), os.getpid(), open
    code = run_tests()
    sys.stdout.flush()
    if os.getpid() == pid:
        with open_file(f"{folder}/shared/modules", "a") as file:
            file.writelines(f"{name} {path}\n" for name, path in _module_files(known) if _is_outside(path))
    os._exit(code)


def _register_own_plugins() -> None:
    """A sixth of a short run goes into that, before pytest reads any argument or file. Each fork takes the result."""
    module: Any = sys.modules["_pytest.config"]
    original = module.get_config
    config = original()

    def get_config(args: list[str], plugins: Any = None, **more: Any) -> Any:
        module.get_config = original  # a test may start a pytest of its own
        given = config.invocation_params
        config.invocation_params = type(given)(args=tuple(args), plugins=plugins, dir=given.dir)
        return config

    module.get_config = get_config


def _keep_compiled_code(folder: str) -> None:
    """Runs of one task mostly compile the same text, if not at the same path. One with a warning is not kept."""
    original: Any = SourceFileLoader.source_to_code
    open_file, rename = open, os.rename  # tests mock such things

    def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **keywords: Any) -> Any:
        if isinstance(data, bytes) and not _is_outside(str(path)):
            kept = f"{folder}/{hashlib.sha1(data).hexdigest()}"
            with contextlib.suppress(OSError), open_file(kept, "rb") as file:
                code = marshal.loads(file.read())
                _imp._fix_co_filename(code, os.fspath(path))  # type: ignore[attr-defined]
                return code
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("error")
                code = original(loader, data, path, *more, **keywords)
                with open_file(f"{kept}.part", "wb") as copy:
                    copy.write(marshal.dumps(code))
                rename(f"{kept}.part", kept)
                return code
        return original(loader, data, path, *more, **keywords)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def _leaves_the_project_unloaded(names: list[str]) -> bool:
    """A dependency may itself import the project. That is tried in a fork, since an import cannot be undone."""
    if not (child := os.fork()):
        import_all(names)
        os._exit(_is_the_project_loaded())
    return not os.waitpid(child, 0)[1]


def _is_the_project_loaded() -> bool:
    return any(path.startswith(workspace.ROOT) for _, path in _module_files())


def import_all(names: list[str]) -> None:
    _tried.update(names)
    for name in names:
        with contextlib.suppress(BaseException), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import_module(name)


def _module_files(known: Container[str] = ()) -> list[tuple[str, str]]:
    """Leaves out a lazy module's stand-in, since to look at it may load it."""
    new = [(name, each) for name, each in list(sys.modules.items()) if name not in known]
    modules = [(name, vars(each)) for name, each in new if type(each) is ModuleType]
    return [(name, str(fields["__file__"])) for name, fields in modules if fields.get("__file__")]


def _is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path


def _is_outside(path: str) -> bool:
    return not path.startswith((workspace.ROOT, "/tmp/", "/opt/r2e/"))


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
