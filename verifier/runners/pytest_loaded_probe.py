"""pytest in a warm runner that has also read the project's settings, and imported what most of its tests import."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import sys
from importlib import import_module
from typing import Any, Iterator

from verifier import runners, test_run, warm_probe
from verifier.runners import pytest_warm_probe as warm
from verifier.runners.pytest_swap_probe import CannotSwap, Project
from verifier.workspace import ROOT

_PLUGIN, _PROBE = "r2e_pytest_plugin", "r2e_pytest_probe"


class _Loaded:
    def __init__(self, config: dict[str, Any], paths: list[str]) -> None:
        self._project = Project(notes_lines=bool(config["probe"] and config["probe"]["lines"]))
        run = runners.Run({**config, "targets": [], "twins": {}}, [])
        runners.load("pytest").prepare(run)
        self._env = test_run.environment(run)
        warm.enter([f"{run.scratch}/pytest", "-q"])
        import_module("pytest")
        with self._as_in_a_run():
            self._pytest = import_module("_pytest.config")._prepareconfig(["-q"], None)
            if capture := self._pytest.pluginmanager.get_plugin("capturemanager"):
                capture.stop_global_capturing()  # its streams are this process's, and not a run's
            warm.import_all([_module_name(f"{ROOT}/{path}") for path in paths])
        self._pytest.pluginmanager.unregister(sys.modules.pop(_PLUGIN))  # each run has its own settings for it

    def prepare(self, folder: str) -> None:
        if names := [name for name, _ in warm.imported_by_runs(folder)]:
            with self._as_in_a_run():
                warm.import_all(names)
        with open(warm_probe.PATCH, errors="replace") as file:
            self._project.expect_changes(f"{ROOT}/{path}" for path in re.findall(r"(?m)^--- a/(.*?)\t?$", file.read()))

    def run(self, words: list[str]) -> int:
        options, report = os.environ["PYTEST_ADDOPTS"].split(), os.environ["R2E_REPORT"]
        try:
            self._project.take_changes()
        except CannotSwap:
            return warm_probe.UNSUITED
        _replace_environment({**self._env, "R2E_REPORT": report})
        sys.path.insert(0, os.path.dirname(words[0]))
        manager = self._pytest.pluginmanager
        manager.import_plugin(_PLUGIN)
        if _PROBE in options:
            manager.import_plugin(_PROBE)
            probe = sys.modules[_PROBE]
            if probe._WANTS_ALL_LINES and not self._project.notes_lines:
                return warm_probe.UNSUITED
            probe._ran.update(self._project.lines if probe._WANTS_ALL_LINES else ())
        if "--assert=rewrite" in options:
            self._pytest.option.assertmode = "rewrite"
            import_module("_pytest.assertion").install_importhook(self._pytest)
        if capture := manager.get_plugin("capturemanager"):
            capture.start_global_capturing()
            capture.suspend_global_capture()
        self._pytest.args = words[2:] or self._pytest.args
        return int(self._pytest.hook.pytest_cmdline_main(config=self._pytest))

    @contextlib.contextmanager
    def _as_in_a_run(self) -> Iterator[None]:
        """The project may set variables as it loads. Those are for its tests, and not for the verifier."""
        own = dict(os.environ)
        _replace_environment(self._env)
        with self._project.loading():
            yield
        self._env = dict(os.environ)
        _replace_environment(own)


_loaded: list[_Loaded] = []


def load(folder: str, with_dependencies: bool) -> None:
    if not _loaded:
        with open("/tests/config.json") as config, open(warm_probe.PRELOADED) as paths:
            _loaded.append(_Loaded(json.load(config), json.load(paths)))
    _loaded[0].prepare(folder)


def run(folder: str, script: str) -> None:
    warm.finish(folder, lambda: _loaded[0].run(shlex.split(script.rpartition("\n")[2])[1:]))


def _module_name(path: str) -> str:
    folder, name = os.path.split(path[: -len(".py")])
    parts = [] if name == "__init__" else [name]
    while os.path.exists(f"{folder}/__init__.py"):
        folder, name = os.path.split(folder)
        parts.insert(0, name)
    return ".".join(parts)


def _replace_environment(env: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(env)
