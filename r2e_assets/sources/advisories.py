"""The source that reads OSV's advisories, each with the commit that fixed it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from r2e_assets.clients import osv
from r2e_assets.clients.osv_record import SEVERITIES, Vulnerability, by_flaw
from r2e_assets.context import Context
from r2e_assets.context.options import GradedOptions
from r2e_assets.core.errors import NotApplicable
from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.git.mirror import Tree
from r2e_assets.languages import LANGUAGES
from r2e_assets.sources import history
from r2e_assets.sources.advisory_fixes import fix_of

_TITLE = "Fix a security flaw"
Severity = Annotated[
    Literal["low", "medium", "high", "critical"],
    BeforeValidator(lambda word: str(word).lower().replace("moderate", "medium")),
]


class CveOptions(GradedOptions):
    osv_path: str = Field(default="", description="A file, folder or zip of OSV records, in place of the API.")
    osv_package: str = Field(default="", description="The default is the name that the repository declares.")
    osv_ecosystem: str = Field(default="", description="The default follows from the repository's manifest.")
    min_severity: Severity = Field(default="low", description="`low` also keeps advisories that have no rating.")


def advisories(context: Context[CveOptions]) -> list[HistoryItem]:
    """Returns one item for each fix, and one with no base for each flaw whose fix was not found."""
    head = history.as_item(context.mirror.log("-1", context.plan.head)[0])
    items: dict[str, tuple[HistoryItem, list[Vulnerability]]] = {}
    for records in by_flaw(_records(context)):
        fix = None if records[0].withdrawn else fix_of(context, records)
        fix = fix or head.replace(key=digest(records[0].id)[:12], base="")
        items.setdefault(fix.key, (fix, []))[1].extend(records)
    found = [_described(context, fix, records) for fix, records in items.values()]
    found.sort(key=lambda item: (bool(item.base), item.date), reverse=True)
    return [item for item in found if context.options.covers(item)][: context.options.limit]


def _records(context: Context[CveOptions]) -> list[Vulnerability]:
    options, repo = context.options, context.plan.source
    ecosystem, name = _package_of(context.tree(context.plan.head), repo.name)
    ecosystem, name = _spelled(options.osv_ecosystem) or ecosystem, options.osv_package or name

    def plain(text: str) -> str:
        return re.sub(r"[-_.]+", "-", text).lower()

    def is_ours(record: Vulnerability) -> bool:
        """A record that names only other packages may link to our fix, but tells of their flaw."""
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


def _described(context: Context[CveOptions], fix: HistoryItem, records: Sequence[Vulnerability]) -> HistoryItem:
    """The commit's own message tells the solution, so the fullest record's text takes its place."""
    best = max(records, key=lambda each: (bool(each.summary), len(each.details)))
    ids = sorted({name for each in records for name in each.ids})
    return fix.replace(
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


def _package_of(tree: Tree, repository: str) -> tuple[str, str]:
    """Returns the ecosystem and the name that OSV knows the repository by."""
    for language in LANGUAGES.values():
        for path, text in tree.texts(language.package_names).items():
            if found := re.search(language.package_names[path], text):
                return language.ecosystem, found[1]
    by_source = (language for language in LANGUAGES.values() if language.fits(tree, list(tree.paths)))
    return next(by_source, next(iter(LANGUAGES.values()))).ecosystem, repository.partition("/")[2]


def _spelled(ecosystem: str) -> str:
    """Corrects the case of an ecosystem's name, which OSV minds."""
    known = (language.ecosystem for language in LANGUAGES.values())
    return next((name for name in known if name.lower() == ecosystem.lower()), ecosystem)
