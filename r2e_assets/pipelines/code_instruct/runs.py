"""The runs that show an exercise's tests to pass steadily with its solution, and to fail with broken ones."""

from typing import Any

from r2e_assets.context import Context
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import TestConfig
from r2e_assets.core.stage_records import Change, Strength
from r2e_assets.evidence import strength
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.decoys import with_decoys
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.variants import with_bodies
from r2e_assets.git.patches import patch_between
from r2e_assets.languages import python
from r2e_assets.pipelines.code_instruct.exercise import MIN_TESTS, SOLUTION, TESTS, Exercise
from r2e_assets.sources.python_source import Window
from verifier.test_reward import PASSED

_STEADY_RUNS = 3


def patch_of(context: Context[Any], solution: str) -> bytes:
    return patch_between(context.home, SOLUTION, None, solution.encode())


def checked_tests(
    bench: Bench, item: Window, settings: TestConfig, exercise: Exercise
) -> tuple[TestConfig, Strength | None]:
    """Returns the task's test settings and their strength, or raises Skip."""
    context, package = bench.context, item.module.package
    config = settings.replace(
        runner=python.LANGUAGE.runner,
        command="",
        targets=(TESTS,),
        hidden={TESTS: "100644"},
        timeout_sec=context.options.validation_timeout_sec,
        test_timeout_sec=context.options.test_timeout_sec,
    )

    change = Change(gold=patch_of(context, exercise.solution), hidden={TESTS: exercise.tests.encode()})
    runs = Runs(context, item, change, {SOLUTION: exercise.solution.encode()}, bench=bench)

    def run(phase: str, solution: str) -> TestRun:
        return runs.run(phase, config, patch_of(context, solution))

    def stubbed(body: str) -> str:
        return with_bodies(runs.edited[0], body).decode()

    first = run("after", exercise.solution)
    tests = set(first.outcomes)
    if _passed(first) != tests or len(tests) < MIN_TESTS:
        raise Skip("solution_fails_tests", f"{len(_passed(first))} of {len(tests)} pass", first.log)
    if idle := _passed(run("stub", stubbed("raise NotImplementedError"))):
        raise Skip("tests_pass_on_stub", min(idle))
    hollow = run("stub", stubbed("return None"))
    if 2 * len(idle := _passed(hollow)) > len(tests):
        raise Skip("tests_pass_on_stub", f"{min(idle)} and others pass when every function returns None")
    if _passed(run("stub", exercise.without(package))) == tests:
        raise Skip("repository_not_used", f"the tests pass when the solution's imports from {package} are taken away")
    for _ in range(_STEADY_RUNS - 1):
        if _passed(again := run("after", exercise.solution)) != tests:
            raise Skip("unstable_tests", min(tests ^ _passed(again)), again.log)
    config = config.replace(fail_to_pass=tuple(sorted(tests)))
    config = with_decoys(runs, config, hollow, first, runs.declared(config, tests))
    if not context.options.strength:
        return config, None
    return config, strength.measure(runs, config, first, strength.variants_of(runs, context.options))


def _passed(run: TestRun) -> set[str]:
    return set(with_outcome(run.outcomes, PASSED))
