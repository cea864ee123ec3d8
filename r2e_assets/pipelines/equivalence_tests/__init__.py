"""equivalence_tests: a real function with its body removed, graded by the outcomes that the original gave."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pydantic import Field

from r2e_assets.context import Context
from r2e_assets.context.options import SourceOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.records import Instruction
from r2e_assets.core.stage_records import Change, WrittenProof
from r2e_assets.core.templating import render
from r2e_assets.core.work import attempt
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.python_packages import set_up, shared_bench
from r2e_assets.git.patches import patch_between
from r2e_assets.languages import python
from r2e_assets.languages.base import Setup
from r2e_assets.languages.python.functions import Function, functions_in
from r2e_assets.pipelines.base import Pipeline, written_instruction
from r2e_assets.pipelines.equivalence_tests import frozen
from r2e_assets.pipelines.equivalence_tests.described import described
from r2e_assets.pipelines.equivalence_tests.mutants import as_survivor, mutants, shortcuts
from r2e_assets.pipelines.equivalence_tests.strength import MIN_MUTANTS, checked_strength, examples
from r2e_assets.pipelines.equivalence_tests.widen import widened
from r2e_assets.sources import python_source
from r2e_assets.sources.python_source import ModuleItem

GENERATED_CALLS = 150
_BATCH_SIZE = 4


class EquivalenceOptions(SourceOptions):
    limit: int = Field(default=200, ge=1, description="How many functions to examine, documented ones first.")
    max_loc: int = Field(default=120, ge=1, description="A function with a longer body is skipped.")
    min_mutants_killed: float = Field(default=0.75, gt=0.5, le=1, description="The share of mutants that must fail.")


class Package(NamedTuple):
    setup: Setup
    survey: frozen.Survey


def screen(context: Context[EquivalenceOptions], item: ModuleItem) -> str:
    function = _function(context, item)
    if not function.has_own_lines or len(mutants(function, MIN_MUTANTS)) < MIN_MUTANTS:
        raise Skip("function_too_simple")
    if not any(isinstance(each, ast.arg) for each in ast.walk(function.node.args)):
        raise Skip("no_arguments")
    if len(function.lines[function.body]) > context.options.max_loc:
        raise Skip("function_too_long")
    if not function.doc and not context.plan.settings.llm:
        raise Skip("undocumented")
    return digest([ast.dump(each) for each in function.statements])


def prepare(context: Context[EquivalenceOptions], items: Sequence[ModuleItem]) -> dict[str, Package | Exception]:
    """Sets each package up, and runs the repository's tests once to record how its functions are called."""
    library = python_source.library(context)

    def prepared(item: ModuleItem) -> Package:
        setup = set_up(context, item, item.module)
        modules = [module for module in library if module.package == item.module.package]
        functions = [each for module in modules for each in functions_in(module, library[module]) if each.has_own_lines]
        with shared_bench(context, item, setup) as bench:
            survey = frozen.survey(bench, functions, setup.tests.command, context.options.validation_timeout_sec)
        return Package(setup, survey)

    return python_source.for_each_package(items, prepared)


def batches(items: Sequence[ModuleItem]) -> Iterator[Sequence[ModuleItem]]:
    """Groups a few functions of one package, which then take turns on one image."""
    for _, group in groupby(items, lambda item: item.module.package):
        siblings = list(group)
        yield from (siblings[start : start + _BATCH_SIZE] for start in range(0, len(siblings), _BATCH_SIZE))


def prove(
    context: Context[EquivalenceOptions], packages: dict[str, Package | Exception], items: Sequence[ModuleItem]
) -> Iterator[WrittenProof | Exception]:
    package = packages[items[0].module.package]
    if isinstance(package, Exception):
        raise package
    with shared_bench(context, items[0], package.setup) as bench:
        yield from (attempt(_freeze, bench, package, item) for item in items)


def _freeze(bench: Bench, package: Package, item: ModuleItem) -> WrittenProof:
    context = bench.context
    function, options = _function(context, item), context.options
    if item.key in package.survey.copies:
        raise Skip("body_has_a_copy", package.survey.copies[item.key])
    recorded, helped = package.survey.calls.get(item.key, []), described(context, item, function)
    seeds = [*recorded, *(each.arguments for each in helped.calls)]
    if not seeds:
        raise Skip("no_recorded_calls", "no test or docstring calls it with arguments that can be written down")
    lazy, more = shortcuts(function), [*seeds, *widened(seeds, GENERATED_CALLS)]
    variants = mutants(function)
    wrong_versions = [*lazy, *(each.text.decode() for each in variants)]
    result = frozen.freeze(bench, function, recorded, more, wrong_versions, options.validation_timeout_sec)
    survivors = [as_survivor(function, each) for each in variants]
    strength = checked_strength(result, survivors, set(recorded), options.min_mutants_killed)
    killed = strength.variants - len(strength.survivors)
    description = helped.trusted(result.outcomes)
    if not function.doc and not description:
        raise Skip("undocumented", "and the model gave no description that could be trusted")
    hidden, tests = frozen.hidden_test(function, result.outcomes, package.setup.tests, options.test_timeout_sec)
    return WrittenProof(
        change=_change(context, item, function, hidden),
        recipe=package.setup.recipe,
        facts={"calls": len(result.outcomes), "mutants": strength.variants, "mutants_killed": killed},
        strength=strength,
        language=python.LANGUAGE.name,
        tests=tests,
        instruction=_instruction(function, description, result),
    )


def _change(
    context: Context[EquivalenceOptions], item: ModuleItem, function: Function, hidden: dict[str, bytes]
) -> Change:
    """The start patch takes the body out, and the gold patch puts it back."""
    path, whole, stubbed = item.module.path, b"".join(function.lines), function.stubbed_file()
    mode = context.tree(item.base).entries[path].mode
    return Change(
        start=patch_between(context.home, path, whole, stubbed, mode),
        gold=patch_between(context.home, path, stubbed, whole, mode),
        hidden=hidden,
        has_siblings=True,
    )


def _instruction(function: Function, description: str, result: frozen.Frozen) -> Instruction:
    text = render(
        __package__,
        "equivalence_instruction.md",
        name=function.node.name,
        path=function.module.path,
        stub=function.text(stubbed=True),
        description=description,
        examples=examples(result),
    )
    return Instruction(text=text.strip(), source="docstring+model" if description else "docstring")


def _function(context: Context[EquivalenceOptions], item: ModuleItem) -> Function:
    (text,) = context.mirror.read(item.base, [item.module.path]).values()
    return next(function for function in functions_in(item.module, text) if function.key == item.key)


PIPELINE = Pipeline(
    name="equivalence_tests",
    description="A real Python function to write again, graded by the outcomes that the original gave.",
    options=EquivalenceOptions,
    reward="binary",
    item_type=ModuleItem,
    proof_type=WrittenProof,
    source=python_source.functions,
    screen=screen,
    prepare=prepare,
    batches=batches,
    prove=prove,
    instruct=written_instruction,
)
