"""What a forge adds to git: the text of each merged pull request, and which commits were its own."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Protocol

from r2e_assets.core.files import digest
from r2e_assets.core.records import Record
from r2e_assets.git.mirror import MAX_TEXT_CHARS

PAGE_SIZE = 100
MAX_ISSUES = 3


class Details(Record):
    issue: str  # the linked issues: a title, and after a line break all the rest
    commits: dict[str, str]  # id to `mark`
    commit_count: int  # more than are in `commits` when the forge cut the list


class Pull(Record):
    number: int
    updated: datetime
    landed: str  # the commit that the target branch moved to; empty when the forge no longer knows
    title: str
    body: str
    details: Details | None = None


class Page(Record):
    pulls: list[Pull]  # the last updated first
    cursor: str  # of the next page; empty after the last


class Forge(Protocol):
    """Both methods raise Busy for anything short of a whole answer."""

    name: str
    web_page: str  # what comes before the number in a pull request's address

    def page(self, cursor: str, size: int) -> Page: ...

    def details(self, pull: Pull) -> Details: ...


def mark(authored: datetime, message: str) -> str:
    """Returns what a rebase leaves of a commit: when it was written, and its subject."""
    return digest(int(authored.timestamp()), re.split(r"\n\s*\n", message.strip())[0].split())[:12]


def plain(text: str | None) -> str:
    """Cleans a forge's text: web forms give CRLF, and JSON can hold half a surrogate pair."""
    return (text or "")[:MAX_TEXT_CHARS].replace("\r\n", "\n").encode(errors="replace").decode().strip()


def issue_text(issues: Iterable[tuple[str, str | None]]) -> str:
    return plain("\n\n".join(f"{title}\n{body or ''}" for title, body in list(issues)[:MAX_ISSUES]))
