"""The sources that read git history: merged pull requests, and commits."""

import re
from itertools import islice

from r2e_assets.models import Item, Source
from r2e_assets.pipelines.base import Context, DatedOptions

_MERGE_TITLE = re.compile(r"Merge pull request #(\d+) from|Merged in .* \(pull request #(\d+)\)|Merge (?:PR )?#(\d+)\b")
_GITEA_TITLE = re.compile(r"Merge pull request '(.*)' \(#(\d+)\) from")
_GITLAB_BODY = re.compile(r"(?m)^See merge request \S*!(\d+)\s*$")
_SUFFIX = re.compile(r"\([#!](\d{1,8})\)\.?$")


def pull_requests(context: Context[DatedOptions]) -> list[Item]:
    """Those merged into any branch that the head holds, newest first."""
    found: dict[str, Item] = {}
    for commit in context.mirror.log("-E", "--grep=[#!][0-9]", context.plan.head):
        pull = as_pull_request(commit, context.plan.source)
        # A commit inside a PR may carry the PR's number too; the merge is the PR.
        if pull and (pull.key not in found or (pull.is_merge and not found[pull.key].is_merge)):
            found[pull.key] = pull
    newest = sorted(filter(context.options.covers, found.values()), key=lambda item: item.date, reverse=True)
    return context.mirror.with_files(newest[: context.options.limit])


def commits(context: Context[DatedOptions]) -> list[Item]:
    """As `git log -N` counts them, merges included."""
    options, source = context.options, context.plan.source
    log = context.mirror.log(
        *([] if options.since or options.until else [f"-{min(options.limit, 2**30)}"]), context.plan.head
    )
    chosen = islice(filter(options.covers, log), options.limit)
    return context.mirror.with_files([item.but(url=web_url(source, "commit", item.head)) for item in chosen])


def as_pull_request(commit: Item, source: Source) -> Item | None:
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
    return commit.but(key=str(int(number)), title=title, body=body.strip(), url=web_url(source, page, number))


def web_url(source: Source, page: str, name: str) -> str:
    return f"{source.site}/{source.project}/{page}/{name}" if source.site else ""
