"""cve_patches: the fix for a published vulnerability, graded by the tests that it made pass."""

import re
from collections import Counter

from r2e_assets.clients.osv_record import SEVERITIES
from r2e_assets.context import Context
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction
from r2e_assets.core.stage_records import HistoryItem, TestedProof
from r2e_assets.curation.advisories import without_remedy
from r2e_assets.curation.describe import describe_graded
from r2e_assets.curation.rewrite import rewriting
from r2e_assets.curation.screening import checked_diff, fingerprint, screen_graded
from r2e_assets.curation.sections import split_sections
from r2e_assets.evidence import real_changes
from r2e_assets.evidence.repair import repairing
from r2e_assets.pipelines.base import OneAtATime, Pipeline, prepare_nothing
from r2e_assets.pipelines.cve_patches import regression
from r2e_assets.sources.advisories import CveOptions, advisories
from r2e_assets.sources.history import if_testable

_MIN_WORDS = 10


def screen(context: Context[CveOptions], item: HistoryItem) -> str:
    if item.facts["withdrawn"]:
        raise Skip("withdrawn", item.facts["osv_id"])
    least = context.options.min_severity
    if least != "low" and SEVERITIES.index(item.facts["severity"]) < SEVERITIES.index(least):
        raise Skip("below_min_severity", item.facts["severity"])
    if not item.base:
        raise Skip("no_fix_commit", item.facts["osv_id"])
    try:
        return screen_graded(context, item)
    except Skip as skip:
        if skip.reason != "no_test_change" or not _can_write_test(context, item):
            raise
    if len(code := regression.python_source(item)) > context.options.max_source_files:
        raise Skip("too_many_source_files")
    return fingerprint(checked_diff(context, item, code))


def prove(context: Context[CveOptions], item: HistoryItem) -> TestedProof:
    try:
        return real_changes.prove(context, item)
    except Skip as skip:
        if skip.reason != "no_fail_to_pass" or not _can_write_test(context, item):
            raise
    return regression.with_written_test(context, item)


def instruct(context: Context[CveOptions], item: HistoryItem, proof: TestedProof) -> Instruction:
    found: Counter[str] = Counter()

    def cleaned(text: str) -> str:
        return without_remedy(text, [item.facts["osv_id"], *item.facts["aliases"]], item.facts["fixed_versions"], found)

    texts = {name: cleaned(text) for name, text in item.texts.items()}
    instruction = describe_graded(context, item.replace(title=cleaned(item.title), texts=texts), proof)
    prose, sections = split_sections(instruction.text)
    title, body = re.split(r"(?s)\A(# [^\n]*\n*|)", prose, maxsplit=1)[1:]
    body = cleaned(body)  # again, for what the changelog added
    if len(f"{title} {body}".split()) < _MIN_WORDS and not any(each.code for each in proof.symptoms):
        raise Skip("instruction_too_thin", item.title)
    text = f"{title}{body}".strip() + sections
    return instruction.replace(text=text, stripped=dict(found + Counter(instruction.stripped)))


def _can_write_test(context: Context[CveOptions], item: HistoryItem) -> bool:
    return bool(context.plan.settings.llm and regression.python_source(item))


PIPELINE = Pipeline(
    name="cve_patches",
    description="The fix for a published vulnerability, graded by the tests that it made pass.",
    options=CveOptions,
    reward="graded",
    item_type=HistoryItem,
    proof_type=TestedProof,
    source=if_testable(advisories),
    screen=screen,
    prepare=prepare_nothing,
    prove=OneAtATime(repairing(prove)),
    instruct=rewriting(instruct),
)
