"""equivalence_tests: a real function with its body removed, graded by the outcomes that the original gave."""

import ast
from collections import Counter

from pydantic import Field

from r2e_assets.errors import Skip
from r2e_assets.files import digest
from r2e_assets.models import Instruction, Item
from r2e_assets.pipelines import graded, modules
from r2e_assets.pipelines.base import Context, Pipeline
from r2e_assets.pipelines.equivalence_tests import frozen
from r2e_assets.pipelines.equivalence_tests.described import described
from r2e_assets.pipelines.equivalence_tests.functions import Function, functions_in
from r2e_assets.pipelines.equivalence_tests.mutants import mutants, shortcuts
from r2e_assets.pipelines.equivalence_tests.widen import widened
from r2e_assets.templating import render

GENERATED_CALLS = 150
MIN_CALLS = 20
MIN_UNCOMMON = 5  # calls whose outcome is not the commonest
MIN_MUTANTS = 2
MAX_UNSTEADY_SHARE = 0.1
_MIN_EXAMPLES, _MAX_EXAMPLES = 5, 15
_MAX_EXAMPLE_CHARS = 400


class EquivalenceOptions(modules.SourceOptions):
    limit: int = Field(default=200, ge=1, description="How many functions to examine, documented ones first.")
    max_loc: int = Field(default=120, ge=1, description="A function with a longer body is skipped.")
    min_mutants_killed: float = Field(default=0.75, gt=0.5, le=1, description="The share of mutants that must fail.")


def source(context: Context[EquivalenceOptions]) -> list[Item]:
    head = modules.at_head(context)
    chosen = sorted(_functions(context).values(), key=lambda each: not each.doc)[: context.options.limit]
    return [
        head.but(
            key=each.key,
            title=f"{each.module.name}.{each.node.name}",
            facts={**each.module.facts, "function_name": each.node.name, "source_commit": head.head},
        )
        for each in chosen
    ]


def screen(context: Context[EquivalenceOptions], item: Item) -> Item:
    function = _functions(context)[item.key]
    if not function.has_own_lines or len(mutants(function.node)) < MIN_MUTANTS:
        raise Skip("function_too_simple")
    if not any(isinstance(each, ast.arg) for each in ast.walk(function.node.args)):
        raise Skip("no_arguments")
    if len(function.lines[function.body]) > context.options.max_loc:
        raise Skip("function_too_long")
    if not function.doc and not context.plan.settings.llm:
        raise Skip("undocumented")
    return item.but(fingerprint=digest([ast.dump(each) for each in function.statements]))


def prove(context: Context[EquivalenceOptions], item: Item) -> Item:
    function, seconds = _functions(context)[item.key], context.options.validation_timeout_sec
    package = function.module.package
    siblings = [each for each in _functions(context).values() if each.module.package == package and each.has_own_lines]
    with modules.workbench(context, item) as (bench, found):
        seen = context.once(
            f"survey of {package}", lambda: frozen.survey(bench, siblings, found.tests.command, seconds)
        )
        if item.key in seen.copies:
            raise Skip("body_has_a_copy", seen.copies[item.key])
        recorded, helped = seen.calls.get(item.key, []), described(context, item, function)
        seeds = [*recorded, *(each.arguments for each in helped.calls)]
        if not seeds:
            raise Skip("no_recorded_calls", "no test or docstring calls it with arguments that can be written down")
        lazy, more = shortcuts(function.node), [*seeds, *widened(seeds, GENERATED_CALLS)]
        result = frozen.freeze(bench, function, recorded, more, [*lazy, *mutants(function.node)], seconds)
    facts = _check_strength(result, len(lazy), set(recorded), context.options.min_mutants_killed)
    description = helped.trusted(result.outcomes)
    if not function.doc and not description:
        raise Skip("undocumented", "and the model gave no description that could be trusted")

    hidden, tests = frozen.hidden_test(function, result.outcomes, context.options.test_timeout_sec)
    text = render(
        "r2e_assets.pipelines",
        "equivalence_instruction.md",
        name=function.node.name,
        path=function.module.path,
        stub=function.text(stubbed=True),
        description=description,
        examples=_examples(result),
    )
    # As a change, the task puts the body back and brings a test.
    change = item.but(
        base=context.with_files(item.head, {function.module.path: function.stubbed_file()}),
        head=context.with_files(item.head, hidden),
        base_is_upstream=False,
        facts=item.facts | facts,
        evidence=found.but(tests=tests.but(rebuild=found.tests.rebuild, protect=found.tests.protect)),
        instruction=Instruction(text=text.strip(), source="docstring+model" if description else "docstring"),
    )
    return context.mirror.with_files([change])[0]


def _functions(context: Context[EquivalenceOptions]) -> dict[str, Function]:
    def read() -> dict[str, Function]:
        return {each.key: each for pair in modules.library(context).items() for each in functions_in(*pair)}

    return context.once("functions", read)


def _check_strength(result: frozen.Frozen, lazy: int, recorded: set[str], min_killed: float) -> dict[str, int]:
    calls = len(result.outcomes)
    if result.unsteady > MAX_UNSTEADY_SHARE * (calls + result.unsteady):
        raise Skip("not_deterministic", "it depends on chance, the clock, the machine or earlier calls")
    # The repository's tests show the recorded calls' results, so those alone could be learned by heart.
    unseen = Counter(outcome for call, outcome in result.outcomes.items() if call not in recorded)
    if unseen.total() < MIN_CALLS:
        raise Skip("too_few_calls", f"{unseen.total()} new calls have an outcome that can be frozen")
    if unseen.total() - max(unseen.values()) < MIN_UNCOMMON or "" in result.killers[:lazy]:
        raise Skip("constant_passes", "a constant or an argument is the result of nearly every call")
    survived = [not call for call in result.killers[lazy:] if call is not None]
    if len(survived) < MIN_MUTANTS or survived.count(False) < min_killed * len(survived):
        raise Skip("mutants_survive", f"{sum(survived)} of {len(survived)}")
    return {"calls": calls, "mutants": len(survived), "mutants_killed": survived.count(False)}


def _examples(result: frozen.Frozen) -> list[tuple[str, str]]:
    """The calls that catch mutants show what a careful reader could still get wrong. Each error is shown too."""
    short = {call: text for call, text in result.outcomes.items() if len(call + text) <= _MAX_EXAMPLE_CHARS}
    one_each = {text: call for call, text in reversed(short.items())}
    errors = [call for text, call in one_each.items() if text.startswith("raises")]
    chosen = dict.fromkeys(call for call in (*errors, *result.killers) if call and call in short)
    chosen |= dict.fromkeys([call for call in short if one_each[short[call]] == call][:_MIN_EXAMPLES])
    return [(call, short[call]) for call in short if call in list(chosen)[:_MAX_EXAMPLES]]


PIPELINE = Pipeline(
    name="equivalence_tests",
    description="A real Python function to write again, graded by the outcomes that the original gave.",
    options=EquivalenceOptions,
    reward="binary",
    source=source,
    screen=screen,
    prove=prove,
    instruct=modules.written_instruction,
    build=graded.build,
)
