"""Finds the commit that fixed a flaw. Records also name releases, and even the commit that brought the flaw in."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from r2e_assets.clients.osv_record import Vulnerability
from r2e_assets.context import Context
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.curation.chores import chore
from r2e_assets.git.mirror import Mirror
from r2e_assets.languages import is_protected, is_test
from r2e_assets.sources.history import as_item, as_pull_request, with_files
from verifier.patch import Patch
from verifier.paths import is_docs

_SHA = r"[0-9a-fA-F]{7,40}"
_BLAMED = re.compile(rf"(?i)\bintroduc\w+(?:(?!fix|patch)[^.\n]){{0,60}}?\b({_SHA})\b")
_VERSION_LINE = re.compile(rb"(?i)^.\s*$|(version|release)\w*\W.*\d")


def fix_of(context: Context[Any], records: Sequence[Vulnerability]) -> HistoryItem | None:
    mirror = context.mirror
    # A range often ends at the release, and a release's commit is whatever came last.
    in_ranges = [name for each in records for name in each.events("fixed", in_git=True) if re.fullmatch(_SHA, name)]
    untagged = [name for name in in_ranges if mirror.resolve(name) and not mirror.text("tag", "--points-at", name)]
    ids = [f"--grep={re.escape(name)}\\b" for each in records for name in each.ids]
    mentions = [each.id for each in mirror.log("-E", "-i", *ids, context.plan.head)]
    for names in ([*_linked(context, records), *untagged], mentions):
        commits = [as_item(mirror.log("-1", head)[0]) for head in sorted(set(filter(None, map(mirror.resolve, names))))]
        fixes = [each for each in with_files(mirror, commits) if _is_a_fix(mirror, each, records)]
        if fixes:  # one for each branch, or several in a row
            return max(
                fixes,
                key=lambda each: (any(map(is_test, each.paths)), _holds(mirror, context.plan.head, each), each.date),
            )
    return None


def _linked(context: Context[Any], records: Sequence[Vulnerability]) -> Iterator[str]:
    """Yields the commits that the records link to. A commit's id shows that it is ours; a PR's number does not."""
    source = context.plan.source
    pull = rf"(?i)/{re.escape(source.project)}/(?:pull|-/merge_requests)/(\d+)(?:/files|/commits)?/?(?:[#?]|$)"
    for reference in (each for record in records for each in record.references if each.type.upper() != "INTRODUCED"):
        if found := re.search(rf"(?:/commits?/|[?;&](?:id|h)=)({_SHA})\b", reference.url):
            yield found[1]
        elif source.project and (found := re.search(pull, reference.url)):
            log = context.mirror.log("-E", f"--grep=[#!]{found[1]}\\b", context.plan.head)
            pulls = (as_pull_request(as_item(commit), source) for commit in log)
            yield from (each.head for each in pulls if each and each.key == found[1])


def _is_a_fix(mirror: Mirror, commit: HistoryItem, records: Sequence[Vulnerability]) -> bool:
    code = [path for path in commit.paths if not is_protected(path) and not is_docs(path)]
    if not code or (chore(commit.title) == "release" and not any(map(is_test, commit.paths))):
        return False
    blamed = [name for each in records for name in (*_BLAMED.findall(each.details), *each.events("introduced", True))]
    flawed = (
        f"refs/tags/{v}{name}" for each in records for name in each.events("introduced", False) for v in ("", "v")
    )
    if any(commit.head.startswith(name.lower()) for name in blamed) or any(
        _holds(mirror, tag, commit) for tag in flawed
    ):
        return False
    return not all(map(_VERSION_LINE.search, Patch(mirror.diff(commit.base, commit.head, code)).changed))


def _holds(mirror: Mirror, ref: str, commit: HistoryItem) -> bool:
    tip = mirror.resolve(ref)
    return bool(tip) and not mirror.text("rev-list", "-1", commit.head, f"^{tip}")
