"""code_instruct: a model writes a problem, its tests and its solution from a window of the repository's source."""

import ast
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from r2e_assets.errors import Skip
from r2e_assets.files import digest
from r2e_assets.models import Evidence, Item
from r2e_assets.pipelines import benches, graded, modules
from r2e_assets.pipelines.asking import ask, quoted
from r2e_assets.pipelines.base import Context, Pipeline
from r2e_assets.pipelines.code_instruct.exercise import MIN_ASSERTIONS, MIN_TESTS, MIN_WORDS, MODULE, Exercise
from r2e_assets.pipelines.rewrite import check_no_giveaway
from r2e_assets.toolchains.python.definitions import Function, parse
from verifier.test_reward import PASSED

_SOLUTION, _TESTS = f"{MODULE}.py", f"tests/test_{MODULE}.py"
_STEADY_RUNS = 3


class CodeInstructOptions(modules.SourceOptions):
    seed_min_loc: int = Field(default=30, ge=1, description="A window grows, by whole definitions, to this size.")
    seed: int = Field(default=0, description="Another number gives the windows in another order.")
    max_attempts_per_seed: int = Field(default=3, ge=1, le=10, description="The model's tries at one window.")


def source(context: Context[CodeInstructOptions]) -> list[Item]:
    head, options = modules.at_head(context), context.options
    items = [
        head.but(
            key=digest(module.path, name, start if repeated else 0)[:12],
            title=f"{module.name}.{name}",
            texts={"window": quoted(b"".join(text.splitlines(keepends=True)[start - 1 : end]))},
            facts={**module.facts, "seed_start_line": start, "seed_end_line": end},
        )
        for module, text in _library(context).items()
        for name, repeated, start, end in _windows(text, options.seed_min_loc)
    ]
    # Of duplicates the last is kept, so a larger limit must add its windows at the front.
    return sorted(items, key=lambda item: digest(options.seed, item.key))[: options.limit][::-1]


def screen(context: Context[Any], item: Item) -> Item:
    """All of the work is done here, since only a finished exercise can be seen to be a duplicate."""
    module = modules.Module.of(item)
    library = b"\n".join(text for each, text in _library(context).items() if each.package == module.package)
    if {_SOLUTION, _TESTS} & context.tree(item.base).sizes.keys():
        raise Skip("already_in_repository", _SOLUTION)
    with modules.workbench(context, item) as (bench, found):

        def accept(exercise: Exercise) -> Item:
            names = exercise.checked_names(module.package, library.decode(errors="replace"))
            change = item.but(
                head=context.with_files(
                    item.base, {_SOLUTION: exercise.solution.encode(), _TESTS: exercise.tests.encode()}
                ),
                title=exercise.title,
                texts={"model": f"{exercise.problem}\n\nPut the code in a new file, `/workspace/{_SOLUTION}`."},
                fingerprint=digest(sorted(name.lower().replace("_", "") for name in names)),
                evidence=_proved(bench, found, exercise, module.package),
            )
            (change,) = context.mirror.with_files([change])
            check_no_giveaway(said := graded.instruct(context, change))
            return change.but(instruction=said)

        return ask(
            context,
            item,
            "code_instruct",
            Exercise,
            accept,
            context.options.max_attempts_per_seed,
            module=module.name,
            package=module.package,
            path=module.path,
            window=item.texts["window"],
            words=MIN_WORDS,
            tests=MIN_TESTS,
            assertions=MIN_ASSERTIONS,
        )


def _proved(bench: benches.Bench, found: Evidence, exercise: Exercise, package: str) -> Evidence:
    context = bench.context
    config = found.tests.but(
        runner="pytest",
        command="",
        targets=(_TESTS,),
        hidden={_TESTS: "100644"},
        timeout_sec=context.options.validation_timeout_sec,
        test_timeout_sec=context.options.test_timeout_sec,
    )

    def run(phase: str, solution: str) -> tuple[set[str], set[str], str]:
        patch = context.mirror.diff(
            bench.item.base, context.with_files(bench.item.base, {_SOLUTION: solution.encode()})
        )
        trial = bench.run(phase, config, {_TESTS: exercise.tests.encode()}, patch)
        return set(trial.tests), {test for test, outcome in trial.tests.items() if outcome == PASSED}, trial.log

    tests, passed, log = run("after", exercise.solution)
    if passed != tests or len(passed) < MIN_TESTS:
        raise Skip("solution_fails_tests", f"{len(passed)} of {len(tests)} pass", log)
    if idle := run("stub", exercise.stubbed("raise NotImplementedError"))[1]:
        raise Skip("tests_pass_on_stub", min(idle))
    if 2 * len(idle := run("stub", exercise.stubbed("return None"))[1]) > len(tests):
        raise Skip("tests_pass_on_stub", f"{min(idle)} and others pass when every function returns None")
    if run("stub", exercise.without(package))[1] == tests:
        raise Skip("repository_not_used", f"the tests pass when the solution's imports from {package} are taken away")
    for _ in range(_STEADY_RUNS - 1):
        if (again := run("after", exercise.solution))[1] != tests:
            raise Skip("unstable_tests", min(tests ^ again[1]), again[2])
    return found.but(tests=config.but(fail_to_pass=tuple(sorted(tests))))


def _library(context: Context[CodeInstructOptions]) -> dict[modules.Module, bytes]:
    return context.once("library", lambda: modules.library(context))


def _windows(text: bytes, min_lines: int) -> Iterator[tuple[str, bool, int, int]]:
    """Runs of whole definitions: the first one's name, whether that name began an earlier run, and the lines."""
    tree = parse(text)
    nodes = [node for node in (tree.body if tree else ()) if isinstance(node, Function | ast.ClassDef)]
    names: set[str] = set()
    first = None
    for node in nodes:
        first, end = first or node, node.end_lineno or 0
        if end - first.lineno + 1 >= min_lines or (node is nodes[-1] and not names):
            yield first.name, first.name in names, first.lineno, end
            names.add(first.name)
            first = None


PIPELINE = Pipeline(
    name="code_instruct",
    description="A problem that a model wrote from the repository's Python source, graded by the model's tests.",
    options=CodeInstructOptions,
    reward="binary",
    source=source,
    screen=screen,
    instruct=modules.written_instruction,
    build=graded.build,
    needs_model=True,
)
