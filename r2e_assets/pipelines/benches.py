"""Finds an environment that works for a commit, and runs tests in it with the verifier that will grade the task."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from r2e_assets.errors import Fault, Skip
from r2e_assets.files import write_files
from r2e_assets.models import Evidence, Item, TestConfig, Trial
from r2e_assets.pipelines.base import Context
from r2e_assets.sandbox.base import BuildFailed
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks.trial import LOG_CHARS, grade
from r2e_assets.tasks.write import GRADING_ALLOWANCE_SEC, tests_files
from r2e_assets.toolchains import overridden
from r2e_assets.toolchains.base import Job, Setup, Toolchain
from r2e_assets.warehouse.rows import test_run_row
from r2e_assets.warehouse.tables import TEST_RUNS
from verifier.paths import is_protected
from verifier.test_reward import PASSED

BROKEN = "broken_environment"


class TryAnother(Skip):
    """A skip that another environment might undo."""


@dataclass(frozen=True)
class Bench:
    """One built environment, in which tests can be run against any patch."""

    context: Context[Any]
    item: Item
    environment: Environment
    image: Any

    def run(self, phase: str, config: TestConfig, hidden: Mapping[str, bytes], patch: bytes = b"") -> Trial:
        context = self.context
        with context.home.scratch(in_memory=True) as tests:
            write_files(tests, tests_files("graded", config, dict(hidden)))
            trial = grade(context.sandbox, self.image, tests, patch, config.timeout_sec + GRADING_ALLOWANCE_SEC)
        if trial.error:
            raise Fault(trial.error)
        version = self.environment.dependencies_key[:12]
        row = test_run_row(trial.id, context.task_id(self.item), version, phase, trial.started_at, trial.tests)
        context.rows.add(TEST_RUNS, [row])
        counted = {test: outcome for test, outcome in trial.tests.items() if outcome != PASSED or _counts(config, test)}
        return trial.but(tests=counted)


def _counts(config: TestConfig, test: str) -> bool:
    """A test that the agent's patch can write or remove, such as a doctest in the source, shows nothing by passing."""
    path = test.partition("::")[0]
    return config.runner != "pytest" or path in config.hidden or is_protected(path, config.protect)


@contextmanager
def bench(context: Context[Any], item: Item, setup: Setup) -> Iterator[Bench]:
    environment = context.environment(setup.recipe, item)
    with context.sandbox.image(environment) as image:
        yield Bench(context, item, environment, image)


def first_that_works(job: Job, toolchain: Toolchain, attempt: Callable[[Setup], Evidence]) -> Evidence:
    """Try each of the toolchain's set-ups in turn. If none will do, the one that got furthest gives the reason."""
    tried: list[Setup] = []
    skips: list[Skip] = []
    for make in toolchain.setups(job):
        try:
            for setup in overridden(make(), job.override):
                if setup not in tried:
                    tried.append(setup)
                    try:
                        return attempt(setup)
                    except TryAnother as skip:
                        if skip.reason == BROKEN:
                            _check_submodules(job, skip.log)
                        skips.append(skip)
                        if skip.reason != BROKEN:  # the runner did report, so the exit code is no way out
                            break
        except BuildFailed as failure:
            skips.append(Skip(BROKEN, "the set-up failed", failure.log[-LOG_CHARS:]))
    raise min(skips, key=lambda skip: skip.reason == BROKEN)


def _check_submodules(job: Job, log: str) -> None:
    """No other environment would supply what is missing there."""
    for path in job.base.submodules:
        if re.search(rf"(?i)no such file or directory.*/workspace/{re.escape(path)}/", log):
            raise Skip(BROKEN, f"the tests read the submodule {path}, which is empty in a task", log)
