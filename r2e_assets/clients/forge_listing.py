"""Our copy of a forge's list of merged pull requests. It grows as far back as runs need, and keeps what it has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from r2e_assets.clients.forge import PAGE_SIZE, Details, Forge, Pull
from r2e_assets.clients.retry import with_retries
from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import digest, write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record, Source
from r2e_assets.git import tokens

_LISTING_FORMAT = 1
_GLANCE = 10  # the first page of a later run, when little has changed
_CLOCK_SKEW = timedelta(days=1)


class Span(Record):
    """A stretch of update times that was read without a gap."""

    newest: datetime
    oldest: datetime
    cursor: str  # empty when nothing is older


class Stored(BaseModel):
    pulls: dict[int, Pull] = {}
    spans: list[Span] = []  # newest first; a run that fails leaves a gap between two


class Listing:
    def __init__(self, forge: Forge, path: Path) -> None:
        self.forge, self._path, self._stored = forge, path, Stored()
        with suppress(FileNotFoundError, ValidationError):
            self._stored = Stored.model_validate_json(path.read_bytes())
        self.pulls = self._stored.pulls
        self._paged = self._looked_again = False

    def read_on(self, merged_since: datetime | None) -> bool:
        """Reads one more page, unless all that were merged since then (None: ever) are known.

        No forge sorts by merge time, but a merge is an update.
        """
        top = next(iter(self._stored.spans), None)
        if top and top.cursor and not (merged_since and top.oldest + _CLOCK_SKEW < merged_since):
            self.read(from_top=False)
            self._paged = True
        elif self._paged and not self._looked_again:  # one that was updated while we paged has jumped to the top
            self.read(from_top=True)
            self._looked_again = True
        else:
            return False
        return True

    def details(self, number: int) -> Details:
        pull = self.pulls[number]
        details = pull.details or with_retries(self.forge.name, lambda: self.forge.details(pull))
        self.pulls[number] = pull.replace(details=details)
        return details

    def save(self) -> None:
        write_atomic(self._path, self._stored.model_dump_json())

    def read(self, from_top: bool) -> None:
        """Reads one page: the first, or the one after the newest span. Spans that come to overlap are joined."""
        spans = self._stored.spans
        cursor, size = ("", _GLANCE if spans else PAGE_SIZE) if from_top else (spans[0].cursor, PAGE_SIZE)
        page = with_retries(self.forge.name, lambda: self.forge.page(cursor, size))
        for pull in page.pulls:
            known = self.pulls.get(pull.number)
            self.pulls[pull.number] = known if known and known.replace(details=None) == pull else pull
        times = [pull.updated for pull in page.pulls]
        if not from_top:
            spans[0] = spans[0].replace(oldest=min([spans[0].oldest, *times]), cursor=page.cursor)
        elif times:
            spans.insert(0, Span(newest=max(times), oldest=min(times), cursor=page.cursor))
        while len(spans) > 1 and (spans[0].oldest < spans[1].newest or not spans[0].cursor):
            older = spans.pop(1)
            if spans[0].cursor and older.oldest <= spans[0].oldest:
                spans[0] = older.replace(newest=spans[0].newest)
        self.save()


@contextmanager
def opened(home: Home, source: Source, notes: list[str]) -> Iterator[Listing | None]:
    """Yields None when there is no forge to ask. If the source has one all the same, `notes` is told why."""
    forge = _forge(source, notes)
    if not forge:
        yield None
        return
    key = digest(_LISTING_FORMAT, source.site, source.project)
    with home.lock("forge", key):
        listing = Listing(forge, home.cached("forges", key))
        try:
            listing.read(from_top=True)
            yield listing
        except (Fault, UserError) as error:
            raise type(error)(f"{error} (R2E_NO_FORGE=1 uses git's text alone)") from None
        finally:
            listing.save()


def _forge(source: Source, notes: list[str]) -> Forge | None:
    if not source.site:
        return None
    variable = {tokens.gitlab_site(): "GITLAB_TOKEN", tokens.github_site(): "GITHUB_TOKEN"}.get(source.site)
    if os.environ.get("R2E_NO_FORGE"):
        why = "R2E_NO_FORGE is set"
    elif not variable:
        why = f"no token for {source.site}, which neither GITHUB_API_URL nor GITLAB_URL names"
    elif not (token := tokens.token(source.site)):
        why = f"no token for {source.site} ({variable})"
    elif variable == "GITHUB_TOKEN":
        from r2e_assets.clients.github import GitHub

        return GitHub(tokens.github_api(), source.project, token)
    else:
        from r2e_assets.clients.gitlab import GitLab

        url = tokens.gitlab_url()
        return GitLab(url, f"/{source.project}".removeprefix(f"{urlsplit(url).path}/"), token)
    notes.append(f"{why}: git's text is used, without PR bodies, linked issues or rebase merges")
    return None
