"""code_instruct: a model writes a problem, its tests and its solution from a window of the repository's source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from r2e_assets.context import Context
from r2e_assets.context.asking import Prompt, ask
from r2e_assets.context.options import SourceOptions, StrengthOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import Change, WrittenProof
from r2e_assets.core.work import attempt
from r2e_assets.curation.rewrite import check_no_giveaway
from r2e_assets.evidence.python_packages import set_up, shared_bench
from r2e_assets.languages import python
from r2e_assets.languages.base import Setup
from r2e_assets.pipelines.base import Pipeline, written_instruction
from r2e_assets.pipelines.code_instruct import runs
from r2e_assets.pipelines.code_instruct.exercise import MIN_ASSERTIONS, MIN_TESTS, MIN_WORDS, SOLUTION, TESTS, Exercise
from r2e_assets.sources import python_source
from r2e_assets.sources.python_source import Window


class CodeInstructOptions(SourceOptions, StrengthOptions):
    seed_min_loc: int = Field(default=30, ge=1, description="A window grows, by whole definitions, to this size.")
    seed: int = Field(default=0, description="Another number gives the windows in another order.")
    max_attempts_per_seed: int = Field(default=3, ge=1, le=10, description="The model's tries at one window.")


class Package(NamedTuple):
    setup: Setup
    source: str


def source(context: Context[CodeInstructOptions]) -> list[Window]:
    return python_source.windows(context, context.options.seed_min_loc, context.options.seed)


def screen(context: Context[CodeInstructOptions], item: Window) -> str:
    """Gives no fingerprint, since only a finished exercise can be seen to be a duplicate."""
    if {SOLUTION, TESTS} & context.tree(item.base).sizes.keys():
        raise Skip("already_in_repository", SOLUTION)
    return ""


def prepare(context: Context[CodeInstructOptions], items: Sequence[Window]) -> dict[str, Package | Exception]:
    library = python_source.library(context)

    def prepared(item: Window) -> Package:
        texts = (text for module, text in library.items() if module.package == item.module.package)
        return Package(set_up(context, item, item.module), b"\n".join(texts).decode(errors="replace"))

    return python_source.for_each_package(items, prepared)


def prove(
    context: Context[CodeInstructOptions], packages: dict[str, Package | Exception], items: Sequence[Window]
) -> Iterator[WrittenProof | Exception]:
    for item in items:
        package = packages[item.module.package]
        yield package if isinstance(package, Exception) else attempt(_write_exercise, context, package, item)


def _write_exercise(context: Context[CodeInstructOptions], package: Package, item: Window) -> WrittenProof:
    module = item.module

    def accept(exercise: Exercise) -> WrittenProof:
        names = exercise.checked_names(module.package, package.source)
        with shared_bench(context, item, package.setup) as bench:
            tests, strength = runs.checked_tests(bench, item, package.setup.tests, exercise)
        instruction = exercise.instruction(tests.fail_to_pass)
        check_no_giveaway(instruction)
        gold = runs.patch_of(context, exercise.solution)
        return WrittenProof(
            change=Change(gold=gold, hidden={TESTS: exercise.tests.encode()}, has_siblings=True),
            recipe=package.setup.recipe,
            fingerprint=digest(sorted(name.lower().replace("_", "") for name in names)),
            language=python.LANGUAGE.name,
            tests=tests,
            strength=strength,
            instruction=instruction,
        )

    return ask(
        context,
        item,
        Prompt(__package__, "code_instruct", context.options.max_attempts_per_seed),
        Exercise,
        accept,
        module=module.name,
        package=module.package,
        path=module.path,
        window=item.text,
        words=MIN_WORDS,
        tests=MIN_TESTS,
        assertions=MIN_ASSERTIONS,
    )


PIPELINE = Pipeline(
    name="code_instruct",
    description="A problem that a model wrote from the repository's Python source, graded by the model's tests.",
    options=CodeInstructOptions,
    reward="binary",
    item_type=Window,
    proof_type=WrittenProof,
    source=source,
    screen=screen,
    prepare=prepare,
    prove=prove,
    instruct=written_instruction,
    needs_model=True,
)
