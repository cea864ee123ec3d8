"""The sources that read git history: merged pull requests, and commits."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, time
from itertools import islice
from typing import Any

from r2e_assets import languages
from r2e_assets.clients.forge_listing import Listing, opened
from r2e_assets.context import Context
from r2e_assets.context.options import DatedOptions
from r2e_assets.core.errors import NotApplicable
from r2e_assets.core.records import Source
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.git.mirror import Commit, Mirror
from r2e_assets.sources.merged_prs import MergedPrs

_MERGE_TITLE = re.compile(r"Merge pull request #(\d+) from|Merged in .* \(pull request #(\d+)\)|Merge (?:PR )?#(\d+)\b")
_GITEA_TITLE = re.compile(r"Merge pull request '(.*)' \(#(\d+)\) from")
_GITLAB_BODY = re.compile(r"(?m)^See merge request \S*!(\d+)\s*$")
_SUFFIX = re.compile(r"\([#!](\d{1,8})\)\.?$")


def pull_requests(context: Context[DatedOptions]) -> list[HistoryItem]:
    """Returns the PRs that were merged into any branch that the head holds, newest first."""
    found: dict[str, HistoryItem] = {}
    for commit in context.mirror.log("-E", "--grep=[#!][0-9]", context.plan.head):
        pull = as_pull_request(as_item(commit), context.plan.source)
        # A commit inside a PR may carry the PR's number too; the merge is the PR.
        if pull and (pull.key not in found or (pull.is_merge and not found[pull.key].is_merge)):
            found[pull.key] = pull
    with opened(context.home, context.plan.source, context.notes) as listing:
        chosen = _with_forge(context, listing, found) if listing else _newest(context, found.values())
    return with_files(context.mirror, chosen)


def _newest(context: Context[DatedOptions], items: Iterable[HistoryItem]) -> list[HistoryItem]:
    newest = sorted(filter(context.options.covers, items), key=lambda item: item.date, reverse=True)
    return newest[: context.options.limit]


def _with_forge(
    context: Context[DatedOptions], listing: Listing, from_git: Mapping[str, HistoryItem]
) -> list[HistoryItem]:
    """Adds what the forge knows. It is read only as far back as the limit and the dates need."""
    options = context.options
    history = {commit.id: as_item(commit) for commit in context.mirror.log(context.plan.head)}
    start = datetime.combine(options.since, time.min, UTC) if options.since else None
    while True:
        merged = MergedPrs(context.mirror, history, listing, from_git)
        chosen = _newest(context, merged.items())
        needed = chosen[-1].date if len(chosen) == options.limit else start
        # The second is for a PR that landed just before one of the chosen, and shares commits with it.
        if not listing.read_on(needed) and not listing.read_on(merged.earliest(chosen)):
            break
    items = []
    for item in chosen:
        if whole := merged.complete(item):
            items.append(whole.replace(url=web_url(context.plan.source, listing.forge.web_page, item.key)))
        else:
            context.notes.append(f"PR {item.key} is left out: neither git nor the forge shows where it begins")
    return items


def commits(context: Context[DatedOptions]) -> list[HistoryItem]:
    """Returns the newest commits, counted as `git log -N` counts them, merges included."""
    options, source = context.options, context.plan.source
    most = [] if options.since or options.until else [f"-{min(options.limit, 2**30)}"]
    chosen = islice(filter(options.covers, map(as_item, context.mirror.log(*most, context.plan.head))), options.limit)
    return with_files(context.mirror, [item.replace(url=web_url(source, "commit", item.head)) for item in chosen])


def as_item(commit: Commit) -> HistoryItem:
    """Returns the change from a commit's first parent to it, without the list of its files."""
    return HistoryItem(
        key=commit.id[:12],
        title=commit.title,
        base=commit.parent,
        head=commit.id,
        date=commit.date,
        body=commit.body,
        is_merge=commit.is_merge,
    )


def with_files(mirror: Mirror, items: Sequence[HistoryItem]) -> list[HistoryItem]:
    changed = mirror.changed_files([(item.base, item.head) for item in items])
    return [item.replace(files=files) for item, files in zip(items, changed, strict=True)]


def as_pull_request(commit: HistoryItem, source: Source) -> HistoryItem | None:
    title, body, page = commit.title, commit.body, "pull"
    if found := _GITEA_TITLE.match(title):
        title, number = found.groups()
    elif found := _MERGE_TITLE.match(title) or _GITLAB_BODY.search(body):
        number = found[found.lastindex or 0]
        page = "-/merge_requests" if found.re is _GITLAB_BODY else page
        if title.startswith("Merge"):
            branch = re.search(r" from [^/ ]+/(\S+)|branch '(.+?)'", title)
            title, _, body = _GITLAB_BODY.sub("", body).strip().partition("\n")
            title = title or (re.sub(r"[-_/]", " ", branch[branch.lastindex or 0]) if branch else "")
    elif found := _SUFFIX.search(title):
        number = found[1]
    else:
        return None
    return commit.replace(key=str(int(number)), title=title, body=body.strip(), url=web_url(source, page, number))


def web_url(source: Source, page: str, name: str) -> str:
    return f"{source.site}/{source.project}/{page}/{name}" if source.site else ""


def if_testable(source: Callable[[Context[Any]], list[HistoryItem]]) -> Callable[[Context[Any]], list[HistoryItem]]:
    """Wraps a source, so that it does not apply to a repository whose tests cannot be run."""

    def checked(context: Context[Any]) -> list[HistoryItem]:
        tree = context.tree(context.plan.head)
        if not languages.choose(tree, list(tree.paths), context.plan.override):
            raise NotApplicable("no toolchain fits this repository: give an override with a test command")
        return source(context)

    return checked
