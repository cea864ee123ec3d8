"""GitLab's merged merge requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from gitlab import Gitlab, GitlabError
from requests import RequestException

from r2e_assets.clients.forge import PAGE_SIZE, Details, Page, Pull, issue_text, mark, plain
from r2e_assets.clients.retry import Busy, rate_limited
from r2e_assets.core.errors import UserError


class GitLab:
    web_page = "-/merge_requests"

    def __init__(self, url: str, project: str, token: str) -> None:
        self.name, self._project = f"GitLab at {url}", project
        self._id = 0  # the project's, known from the first page
        self._path = f"/projects/{quote(project, safe='')}/merge_requests"
        # As a bearer token, which is dropped at a redirect to another host. PRIVATE-TOKEN would be sent on.
        self._client = Gitlab(url, oauth_token=token, timeout=30)

    def page(self, cursor: str, size: int) -> Page:
        """The cursor is a time. A page number alone would skip a row whenever an earlier one left the list."""
        before, _, number = cursor.partition(" ")
        query = {"state": "merged", "order_by": "updated_at", "sort": "desc", "per_page": size, "page": number or 1}
        with self._asking():
            rows, more = self._get("", {**query, **({"updated_before": before} if before else {})})
            pulls = [_pull(row) for row in rows]
            self._id = rows[0]["project_id"] if rows else self._id
            if not more:
                return Page(pulls=pulls, cursor="")
            edge = (pulls[-1].updated + timedelta(milliseconds=1)).isoformat()  # GitLab shows times cut to these
        return Page(pulls=pulls, cursor=f"{edge} {int(number) + 1 if edge == before else 1}")

    def details(self, pull: Pull) -> Details:
        with self._asking():
            # The token may see what the repository's readers may not: a confidential issue, or another project's.
            issues = [
                (row["title"], row["description"])
                for row in self._all(f"/{pull.number}/closes_issues")
                if row.get("project_id") == self._id and not row.get("confidential")
            ]
            commits = {
                row["id"]: mark(datetime.fromisoformat(row["authored_date"]), plain(row["message"]))
                for row in self._all(f"/{pull.number}/commits")
            }
        return Details(issue=issue_text(issues), commits=commits, commit_count=len(commits))

    def _all(self, path: str) -> Iterator[dict[str, Any]]:
        number, more = 0, True
        while more:
            number += 1
            rows, more = self._get(path, {"per_page": PAGE_SIZE, "page": number})
            yield from rows

    def _get(self, path: str, query: dict[str, Any]) -> tuple[list[dict[str, Any]], bool]:
        """python-gitlab waits out a 429 itself."""
        response = self._client.http_request("get", self._path + path, query, max_retries=3)
        if not isinstance(rows := response.json(), list):
            raise ValueError
        return rows, bool(response.headers.get("x-next-page", len(rows) == query["per_page"]))

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except GitlabError as error:
            if error.response_code == 401:
                raise UserError(f"{self.name} refused the token: renew GITLAB_TOKEN") from None
            if error.response_code == 403:
                raise UserError(
                    f"the token may not read the merge requests of {self._project}: it needs read_api"
                ) from None
            if error.response_code == 404:
                raise UserError(f"{self.name} has no project {self._project}, or the token may not read it") from None
            raise (rate_limited({}) if error.response_code == 429 else Busy(f"HTTP {error.response_code}")) from None
        except LookupError, TypeError, ValueError, AttributeError:
            raise Busy("its answer was incomplete, or not JSON") from None
        except RequestException:
            raise Busy("it cannot be reached") from None


def _pull(row: dict[str, Any]) -> Pull:
    return Pull(
        number=row["iid"],
        updated=row["updated_at"],
        landed=row["merge_commit_sha"] or row.get("squash_commit_sha") or row["sha"] or "",  # the last: fast-forward
        title=plain(row["title"]),
        body=plain(row["description"]),
    )
