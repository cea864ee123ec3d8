"""cve_patches: the fix for a published vulnerability, graded by the tests that it made pass."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from r2e_assets.clients import osv
from r2e_assets.clients.osv_record import SEVERITIES, Vulnerability, by_flaw
from r2e_assets.errors import NotApplicable, Skip
from r2e_assets.files import digest
from r2e_assets.models import Instruction, Item
from r2e_assets.pipelines import changes, graded, history, modules
from r2e_assets.pipelines.base import Context, Pipeline
from r2e_assets.pipelines.cve_patches import regression
from r2e_assets.pipelines.cve_patches.fixes import fix_of
from r2e_assets.pipelines.cve_patches.package import package_of, spelled
from r2e_assets.pipelines.cve_patches.wording import without_remedy
from r2e_assets.pipelines.repair import repairing
from r2e_assets.pipelines.rewrite import INTERFACE, rewriting

_TITLE = "Fix a security flaw"
_MIN_WORDS = 10
Severity = Annotated[
    Literal["low", "medium", "high", "critical"],
    BeforeValidator(lambda word: str(word).lower().replace("moderate", "medium")),
]


class CveOptions(graded.GradedOptions):
    osv_path: str = Field(default="", description="A file, folder or zip of OSV records, in place of the API.")
    osv_package: str = Field(default="", description="The default is the name that the repository declares.")
    osv_ecosystem: str = Field(default="", description="The default follows from the repository's manifest.")
    min_severity: Severity = Field(default="low", description="`low` also keeps advisories that have no rating.")


def source(context: Context[CveOptions]) -> list[Item]:
    """Flaws with one fix are one item."""
    items: dict[str, tuple[Item, list[Vulnerability]]] = {}
    for records in by_flaw(_records(context)):
        fix = None if records[0].withdrawn else fix_of(context, records)
        fix = fix or modules.at_head(context).but(key=digest(records[0].id)[:12], base="")
        items.setdefault(fix.key, (fix, []))[1].extend(records)
    found = [_described(context, fix, records) for fix, records in items.values()]
    found.sort(key=lambda item: (bool(item.base), item.date), reverse=True)
    return [item for item in found if context.options.covers(item)][: context.options.limit]


def screen(context: Context[CveOptions], item: Item) -> Item:
    if item.facts["withdrawn"]:
        raise Skip("withdrawn", item.facts["osv_id"])
    least = context.options.min_severity
    if least != "low" and SEVERITIES.index(item.facts["severity"]) < SEVERITIES.index(least):
        raise Skip("below_min_severity", item.facts["severity"])
    if not item.base:
        raise Skip("no_fix_commit", item.facts["osv_id"])
    try:
        return graded.screen(context, item)
    except Skip as skip:
        if skip.reason != "no_test_change" or not _can_write_test(context, item):
            raise
    if len(code := regression.python_source(item)) > context.options.max_source_files:
        raise Skip("too_many_source_files")
    return item.but(fingerprint=changes.fingerprint(changes.checked_diff(context, item, code)))


def prove(context: Context[CveOptions], item: Item) -> Item:
    try:
        return graded.prove(context, item)
    except Skip as skip:
        if skip.reason != "no_fail_to_pass" or not _can_write_test(context, item):
            raise
    return regression.with_written_test(context, item)


def instruct(context: Context[CveOptions], item: Item) -> Instruction:
    found: Counter[str] = Counter()

    def cleaned(text: str) -> str:
        return without_remedy(text, [item.facts["osv_id"], *item.facts["aliases"]], item.facts["fixed_versions"], found)

    texts = {name: cleaned(text) for name, text in item.texts.items()}
    said = graded.instruct(context, item.but(title=cleaned(item.title), texts=texts))
    prose, heading, interface = said.text.partition(INTERFACE)
    title, body = re.split(r"(?s)\A(# [^\n]*\n*|)", prose, maxsplit=1)[1:]
    body = cleaned(body)  # again, for what the changelog added
    if len(f"{title} {body}".split()) < _MIN_WORDS:
        raise Skip("instruction_too_thin", item.title)
    text = f"{title}{body}".strip() + heading + interface
    return said.but(text=text, stripped=dict(found + Counter(said.stripped)))


def _can_write_test(context: Context[CveOptions], item: Item) -> bool:
    return bool(context.plan.settings.llm and regression.python_source(item))


def _records(context: Context[CveOptions]) -> list[Vulnerability]:
    options, repo = context.options, context.plan.source
    ecosystem, name = package_of(context.tree(context.plan.head), repo.name)
    ecosystem, name = spelled(options.osv_ecosystem) or ecosystem, options.osv_package or name

    def plain(text: str) -> str:
        return re.sub(r"[-_.]+", "-", text).lower()

    def is_ours(record: Vulnerability) -> bool:
        """One that names only other packages may link to our fix, but tells of their flaw."""
        packages = {plain(each.package.name) for each in record.affected} - {""}
        return plain(name) in packages or (not packages and fix_of(context, [record]) is not None)

    if options.osv_path:
        records = osv.read(Path(options.osv_path).expanduser(), [name, repo.name.partition("/")[2]])
        records = list(filter(is_ours, records))
    else:
        records = osv.query(ecosystem, name)
        records += osv.query("GIT", f"{repo.site}/{repo.project}") if context.plan.public else []
    if not records:
        raise NotApplicable(f"no OSV record is about {name} ({ecosystem}): osv_package names another package")
    return records


def _described(context: Context[CveOptions], fix: Item, records: Sequence[Vulnerability]) -> Item:
    """The commit's own message tells the solution, so the fullest record's text takes its place."""
    best = max(records, key=lambda each: (bool(each.summary), len(each.details)))
    ids = sorted({name for each in records for name in each.ids})
    return fix.but(
        title=best.summary or _TITLE,
        body="",
        is_merge=False,
        url=history.web_url(context.plan.source, "commit", fix.head) if fix.base else "",
        texts={"advisory": best.details},
        facts={
            "osv_id": best.id,
            "cve_id": next((name for name in ids if name.startswith("CVE-")), ""),
            "aliases": [name for name in ids if name != best.id],
            "cwe_ids": sorted({name for each in records for name in each.database_specific.cwe_ids}),
            "severity": max((each.rating() for each in records), key=SEVERITIES.index),
            "published": best.published,
            "withdrawn": bool(best.withdrawn),
            "fixed_versions": sorted({name for each in records for name in each.events("fixed", in_git=False)}),
            "fix_commit": fix.head,
            "parent_commit": fix.base,
            "poc_synthesized": False,
        },
    )


PIPELINE = Pipeline(
    name="cve_patches",
    description="The fix for a published vulnerability, graded by the tests that it made pass.",
    options=CveOptions,
    reward="graded",
    source=graded.if_testable(source),
    screen=screen,
    prove=repairing(prove),
    instruct=rewriting(instruct),
    build=graded.build,
)
