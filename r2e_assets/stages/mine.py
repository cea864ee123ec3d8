"""The first three stages: from a repository to candidates with their problem statements."""

import itertools
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from r2e_assets.core.errors import NotApplicable, Skip, UserError
from r2e_assets.core.files import digest
from r2e_assets.core.records import Instruction, Override, Plan, Settings, in_one_line
from r2e_assets.core.stage_records import Candidate, Described, Dropped, Proof, SourceItem, TestedProof
from r2e_assets.evidence.outcomes import without_flaky
from r2e_assets.git import fetch
from r2e_assets.git.licenses import license_of
from r2e_assets.git.mirror import MAX_TREE_BYTES
from r2e_assets.pipelines import PIPELINES, check_options, check_settings
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Outcome, Summary
from r2e_assets.stages.steps import Step, shared_inputs
from r2e_assets.warehouse.ledger import flaky_tests


def raw_prs(partition: Partition, settings: Settings) -> Summary:
    check_options(PIPELINES.values(), settings.options)
    check_settings(partition.pipeline, settings)
    plan = _plan(partition, settings)
    context = partition.context = partition.context_for(plan)
    try:
        items, not_applicable = partition.pipeline.source(context), ""
    except NotApplicable as reason:
        items, not_applicable = [], str(reason)
    partition.begin(plan)
    outcomes = [Outcome(item, item) for item in items]
    return partition.finish("raw_prs", outcomes, notes=tuple(context.notes), not_applicable=not_applicable)


def filtered_candidates(partition: Partition) -> Summary:
    stage, source = "filtered_candidates", partition.results.summary("raw_prs")
    inputs = digest(shared_inputs(partition, partition.context.sandbox.name), source.version)
    return partition.take_over(stage, inputs) or partition.finish(stage, proofs(partition), inputs)


def proofs(partition: Partition) -> Iterator[Outcome]:
    """Screens and proves each item that the source offered. The proofs are read back as the outcomes are taken."""
    context, pipeline = partition.context, partition.pipeline
    proving = shared_inputs(partition, context.sandbox.name)
    items = partition.results.records("raw_prs", pipeline.item_type)
    screening = Step(partition, "filtering", str, shared_inputs(partition))
    items, dropped = _distinct(items, screening.each(items, partial(pipeline.screen, context)))

    def prepare(todo: Sequence[SourceItem]) -> Callable[[Sequence[SourceItem]], Any]:
        return partial(pipeline.prove, context, pipeline.prepare(context, todo))

    step = Step(
        partition, "reading diffs" if pipeline.reward == "diff" else "running tests", pipeline.proof_type, proving
    )
    fingerprints = step.in_batches(items, prepare, pipeline.batches, lambda proof: proof.fingerprint)
    proved, unproved = _distinct(items, fingerprints)
    shape = record_type(Candidate, partition)

    def outcome(item: SourceItem) -> Outcome:
        proof = step.result_of(item)
        return Outcome(item, proof if isinstance(proof, Dropped) else shape(item=item, proof=proof))

    return itertools.chain(map(outcome, proved), unproved, dropped)


def stripped_instructions(partition: Partition) -> Summary:
    stage, source = "stripped_instructions", partition.results.summary("filtered_candidates")
    flaky = flaky_tests(partition.home, partition.source.name)
    inputs = shared_inputs(partition, source.version, flaky)
    if summary := partition.take_over(stage, inputs):
        return summary

    def instruct(candidate: Candidate[Any, Any]) -> Instruction:
        if isinstance(candidate.proof, TestedProof) and not candidate.proof.tests.fail_to_pass:
            raise Skip("unstable_tests", "its fail-to-pass tests are unstable in another task")
        return partition.pipeline.instruct(partition.context, candidate.item, candidate.proof)

    def outcome(candidate: Candidate[Any, Any], result: Instruction | Dropped) -> Outcome:
        if isinstance(result, Dropped):
            return Outcome(candidate.item, result)
        columns = {"instruction": result.text, "instruction_source": result.source, "stripped": result.stripped}
        described = record_type(Described, partition)(item=candidate.item, proof=candidate.proof, instruction=result)
        return Outcome(candidate.item, described, columns, sample=result.text)

    stored = partition.results.in_parts("filtered_candidates", record_type(Candidate, partition))
    parts = ([each.replace(proof=_without_flaky_tests(each.proof, flaky)) for each in part] for part in stored)
    step = Step(partition, "writing instructions", Instruction, shared_inputs(partition))
    return partition.finish(stage, itertools.starmap(outcome, step.streamed(parts, source.kept, instruct)), inputs)


def record_type(generic: Any, partition: Partition) -> Any:
    """Returns Candidate or Described, for the types of the partition's pipeline."""
    return generic[partition.pipeline.item_type, partition.pipeline.proof_type]


def read_override(path: Path, required: bool) -> Override:
    if not required and not path.exists():
        return Override()
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        return Override.model_validate({name.lower().replace("-", "_"): value for name, value in fields.items()})
    except ValidationError as error:
        raise UserError(f"bad override {path}: {in_one_line(error)}") from None
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the override {path} as UTF-8 TOML: {error}") from None


def _plan(partition: Partition, settings: Settings) -> Plan:
    home, source = partition.home, partition.source
    override = read_override(Path(settings.override or home.overrides / f"{source.slug}.toml"), bool(settings.override))
    partition.listener.progress("fetching", 0, 1)
    tree = fetch.mirror_of(home, source).tree(fetch.sync(home, source, settings.ref))
    if tree.is_too_large:
        limit = f"{MAX_TREE_BYTES >> 30} GB"
        raise UserError(f"{source.name} has over {limit} of files at {settings.ref}, which is the limit")
    return Plan(
        source=source,
        partition_repo=partition.repo,
        pipeline=partition.pipeline.name,
        settings=settings,
        override=override,
        head=tree.commit,
        public=fetch.is_public(source),
        license=license_of(tree),
    )


def _distinct(
    items: Sequence[SourceItem], fingerprints: Sequence[str | Dropped]
) -> tuple[list[SourceItem], list[Outcome]]:
    """Parts the kept items from the dropped. Of duplicates the oldest stays, so new commits do not displace a task."""
    kept: dict[str, SourceItem] = {}
    dropped = []
    for item, result in reversed(list(zip(items, fingerprints, strict=True))):
        if isinstance(result, Dropped):
            dropped.append(Outcome(item, result))
        elif (original := kept.setdefault(result or item.key, item)) is not item:
            dropped.append(Outcome(item, Dropped(reason="duplicate", detail=f"of {original.key}")))
    return list(reversed(kept.values())), dropped[::-1]


def _without_flaky_tests(proof: Proof, flaky: Sequence[str]) -> Proof:
    """Two runs miss most races, but a repository's tasks share their tests: what one has caught, all leave out."""
    if not flaky or not isinstance(proof, TestedProof):
        return proof
    tests, left_out = without_flaky(proof.tests, flaky)
    return proof.replace(tests=tests, unstable=proof.unstable | dict.fromkeys(left_out, "unstable in another task"))
