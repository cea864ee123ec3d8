"""repo_reconstruct: a feature whose code is taken out, to be written again from its documentation and examples."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from r2e_assets.context import Context
from r2e_assets.context.options import SeededOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.stage_records import Symptom, WrittenProof
from r2e_assets.core.work import attempt
from r2e_assets.curation.report import feature_request, lost_demands, reworded
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.seeded.fault import Damage, Fault
from r2e_assets.evidence.seeded.ground import Ground, in_order
from r2e_assets.evidence.seeded.suite import Suite, Test, union
from r2e_assets.pipelines.base import Pipeline
from r2e_assets.sources.features import FeatureItem, features

_LEAST_LINES = 2
_MOST_EXAMPLES, _MOST_TRIES = 4, 10
_SHARE_TO_SHOW = 0.8  # of the removed lines that the hidden tests run


class ReconstructOptions(SeededOptions):
    depth: int = Field(default=2, ge=0, description="How many calls deep a function's own helpers are removed too.")
    max_loc: int = Field(default=150, ge=1, description="A feature with more lines is skipped.")
    max_failing_tests: int = Field(default=80, ge=1, description="A feature that more test functions need is skipped.")
    max_variants: int = Field(default=10, ge=1, description="The most wrong fixes that are graded for a task.")


def source(context: Context[ReconstructOptions]) -> list[FeatureItem]:
    options, ground = context.options, Ground.of(context)
    return features(ground.suite, ground.source, options.depth, options.seed)[: options.limit][::-1]


def screen(context: Context[ReconstructOptions], item: FeatureItem) -> str:
    lines = sum(map(len, item.rows.values()))
    if not item.is_documented:
        raise Skip("undocumented")
    if lines < _LEAST_LINES:
        raise Skip("function_too_simple")
    if lines > context.options.max_loc:
        raise Skip("function_too_long")
    return ""


def prove(
    context: Context[ReconstructOptions], ground: Ground, items: Sequence[FeatureItem]
) -> Iterator[WrittenProof | Exception]:
    with ground.bench() as bench:
        yield from (attempt(_prove, ground, bench, item) for item in items)


def _prove(ground: Ground, bench: Bench, item: FeatureItem) -> WrittenProof:
    suite, fault = ground.suite, ground.fault(bench, item, item.edits)
    reaching = suite.among(union(suite.reaching(path, rows) for path, rows in item.rows.items()))
    damage = fault.damage(reaching, ground.most_failing)
    examples = _examples(fault, damage, item)
    instruction = feature_request(fault, item.stubs, list(examples.values()), lost_demands(fault, damage))
    graded = ground.grader.graded(fault, damage, list(examples))
    facts = {"strategy": "reconstruct", "functions": item.functions}
    return ground.proof(graded, instruction).replace(strength=ground.strength(fault, graded), facts=facts)


def _examples(fault: Fault, damage: Damage, item: FeatureItem) -> dict[Test, Symptom]:
    """Makes each from the test that runs the most of the removed code which no example has shown yet."""
    lines = {test: _lines_run_by(fault.suite, test, item) for test in damage.tests}
    needed = set().union(*lines.values())
    unshown = set(needed)
    examples: dict[Test, Symptom] = {}
    for _ in range(min(len(lines), _MOST_TRIES)):
        test = max(lines, key=lambda test: (len(lines[test] & unshown), -test.size))
        own = lines.pop(test)
        if len(examples) == _MOST_EXAMPLES or (len(examples) > 1 and not own & unshown):
            break
        if symptom := _example(fault, damage, test):
            examples[test] = symptom
            unshown -= own
    if not examples:
        raise Skip("no_reproduction", "no variant of its tests can serve as an example")
    if len(unshown) > (1 - _SHARE_TO_SHOW) * len(needed):
        raise Skip("unfair_tests", f"no example runs {len(unshown)} of the {len(needed)} lines that the tests do")
    return examples


def _example(fault: Fault, damage: Damage, test: Test) -> Symptom | None:
    """A stub fails the first assertion, but the later ones tell what to write. With no log, all of them are kept."""
    return fault.reproduction(damage._replace(log=""), [test]) or fault.reproduction(damage, [test])


def _lines_run_by(suite: Suite, test: Test, item: FeatureItem) -> set[tuple[str, int]]:
    bit = suite.bits_of([test])
    return {(path, row) for path, rows in item.rows.items() for row in rows if suite.reaching(path, [row]) & bit}


PIPELINE = Pipeline(
    name="repo_reconstruct",
    description="A feature whose code is taken out, to be written again and graded by the repository's own tests.",
    options=ReconstructOptions,
    reward="graded",
    item_type=FeatureItem,
    proof_type=WrittenProof,
    source=source,
    screen=screen,
    prepare=lambda context, items: Ground.of(context),
    batches=in_order,
    prove=prove,
    instruct=reworded,
)
