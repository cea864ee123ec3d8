"""Runs tests and probes in one environment. Each run is cached by its real inputs: image, patch and test settings."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from r2e_assets.context import Context
from r2e_assets.core import cache
from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest
from r2e_assets.core.records import Bytes, Record, TestConfig
from r2e_assets.core.stage_records import Label
from r2e_assets.evidence.outcomes import TestRun, only_trusted
from r2e_assets.sandbox.base import Image
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks import earlier_nop
from r2e_assets.tasks.identity import harbor_digest
from r2e_assets.tasks.trial import LOG_CHARS, grade
from r2e_assets.tasks.warm import WarmRunner
from r2e_assets.tasks.write import GRADING_ALLOWANCE_SEC, tests_files
from r2e_assets.warehouse.rows import test_run_row
from r2e_assets.warehouse.tables import TEST_RUNS

AS_THE_NOP = "unchanged"  # a run of this phase is cold, so that the gate can take it for the no-op trial
_PROBE_RESULT = "/logs/result"


class Probed(Record):
    result: Bytes | None  # what the script left in /logs/result
    log: str


class _CachedRun(Record):
    id: str
    started_at: datetime
    run: TestRun
    recorded_for: tuple[str, ...] = ()  # the tasks whose lineage has it: a PR and its commit may share a run


class Bench:
    """Use it in a `with`. Its image is built only when a run is not in the cache; that may raise BuildFailed."""

    def __init__(self, context: Context[Any], environment: Environment) -> None:
        self.context, self.environment = context, environment
        self._held = ExitStack()
        self._repeats: Counter[str] = Counter()
        self.keeps_dependencies = False  # see WarmRunner.grade
        self.preloaded: tuple[str, ...] | None = None  # see WarmRunner
        self.repeats_runs = True  # to ask for the same run again is to ask for a repeat of it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def run_tests(
        self, item: Label, phase: str, config: TestConfig, hidden: Mapping[str, bytes], patch: bytes = b""
    ) -> TestRun:
        """Runs the task's verifier, warm if it can."""
        tests = tests_files("graded", config, hidden)
        warmth = None if phase == AS_THE_NOP else (self.keeps_dependencies, self.preloaded)
        inputs = digest(harbor_digest(tests), hashlib.sha256(patch).hexdigest(), self.keeps_dependencies and warmth)
        self._repeats[item.key + inputs] += 1
        path = self._cache_path(inputs, self._repeats[item.key + inputs] if self.repeats_runs else 1)
        cached = cache.load(path, _CachedRun) or self._run(phase, tests, patch, config.timeout_sec)
        task_id = self.context.task_id(item)
        if task_id not in cached.recorded_for:
            version = self.environment.dependencies_key[:12]
            row_id = digest(cached.id, task_id)
            row = test_run_row(row_id, task_id, version, phase, cached.started_at, cached.run.outcomes)
            self.context.rows.add(TEST_RUNS, [row])
            cache.store(path, cached.replace(recorded_for=(*cached.recorded_for, task_id)))
        return only_trusted(cached.run, config)

    def probe(self, script: str, files: Mapping[str, bytes], seconds: int, env: Mapping[str, str]) -> Probed:
        """Runs a script with `files` in /probe, and with no network."""
        path = self._cache_path(script, harbor_digest(files), seconds, env)
        if not (probed := cache.load(path, Probed)):
            given = {f"/probe/{name}": content for name, content in files.items()}
            done, results = self._image.run(script, seconds, given, env, results=_PROBE_RESULT)
            probed = Probed(result=results.get(_PROBE_RESULT), log=done.log[-LOG_CHARS:])
            cache.store(path, probed)
        return probed

    def keep_image(self) -> None:
        """Spares the image for the gate, if it was built."""
        if "_image" in vars(self):
            self.context.sandbox.keep(self.environment)

    def _run(self, phase: str, tests: Mapping[str, bytes], patch: bytes, seconds: int) -> _CachedRun:
        seconds += GRADING_ALLOWANCE_SEC
        if phase == AS_THE_NOP:
            trial = grade(self._image, tests, patch, seconds)
            earlier_nop.remember(self.context.sandbox, self.environment, tests, trial)
        else:
            loaded = None if self.preloaded is None else self._loaded_runner.warm_trial(tests, patch, seconds, True)
            trial = loaded or self._runner.grade(tests, patch, seconds, self.keeps_dependencies)
        if trial.details is None:
            raise Fault(trial.error)
        facts = {name: trial.details[name] for name in ("exit_code", "rewritten", "coverage") if name in trial.details}
        run = TestRun(outcomes=trial.tests, log=trial.log, seconds=trial.seconds, **facts)
        return _CachedRun(id=trial.id, started_at=trial.started_at, run=run)

    def _cache_path(self, *inputs: object) -> Path:
        key = digest(self._image_id, inputs)
        return self.context.home.cached("runs", f"{key[:2]}/{key}.gz")

    @cached_property
    def _image_id(self) -> str:
        sandbox = self.context.sandbox
        return digest(sandbox.name, sandbox.base_id(self.environment.recipe), self.environment.key)

    @cached_property
    def _runner(self) -> WarmRunner:
        return self._held.enter_context(WarmRunner(self._image))

    @cached_property
    def _loaded_runner(self) -> WarmRunner:
        return self._held.enter_context(WarmRunner(self._image, self.preloaded))

    @cached_property
    def _image(self) -> Image:
        return self._held.enter_context(self.context.sandbox.image(self.environment))
