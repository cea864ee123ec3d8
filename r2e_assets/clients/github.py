"""GitHub's merged pull requests, a hundred to a GraphQL request."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from github import Auth, Github
from requests import RequestException

from r2e_assets.clients.forge import PAGE_SIZE, Details, Page, Pull, issue_text, mark, plain
from r2e_assets.clients.retry import Busy, rate_limited
from r2e_assets.core.errors import UserError

QUERY = Path(__file__).with_suffix(".graphql").read_text()
_SMALLEST_PAGE = 10


class GitHub:
    web_page = "pull"

    def __init__(self, api: str, project: str, token: str) -> None:
        self.name, self._project, self._most = f"GitHub at {api}", project, PAGE_SIZE
        # PyGithub's own retries and pauses suit REST, and take every GraphQL query for a write.
        client = Github(auth=Auth.Token(token), base_url=api, timeout=30, retry=None, seconds_between_writes=None)
        self._requester = client.requester

    def page(self, cursor: str, size: int) -> Page:
        owner, _, name = self._project.partition("/")
        answer = self._ask({"owner": owner, "name": name, "size": min(size, self._most), "cursor": cursor or None})
        try:
            repository = answer["data"]["repository"]
            listing = repository["pullRequests"]
            return Page(
                pulls=[_pull(node, repository["id"]) for node in listing["nodes"]],
                cursor=listing["pageInfo"]["endCursor"] if listing["pageInfo"]["hasNextPage"] else "",
            )
        except LookupError, TypeError, ValueError:
            raise self._too_heavy("its answer was incomplete") from None

    def details(self, pull: Pull) -> Details:
        assert pull.details  # they come with the page
        return pull.details

    def _ask(self, variables: dict[str, Any]) -> dict[str, Any]:
        try:
            status, headers, text = self._requester.requestJson(
                "POST", self._requester.graphql_url, input={"query": QUERY, "variables": variables}
            )
        except RequestException:
            raise Busy("it cannot be reached") from None
        except RuntimeError:  # PyGithub will not take the token to another host
            raise UserError(f"{self.name} has moved: correct GITHUB_API_URL") from None
        try:
            answer = dict(json.loads(text))
            errors = [dict(error) for error in answer.get("errors") or []]
        except ValueError, TypeError:
            answer, errors = {}, []
        kinds = {str(error.get("type")) for error in errors}
        message = " ".join(str((errors or [answer])[0].get("message", "")).split())[:200]
        spent = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
        failed = status == 403 or bool(errors)
        if status == 429 or kinds & {"RATE_LIMITED", "RATE_LIMIT"} or (failed and (spent or "rate limit" in message)):
            raise rate_limited(headers)
        if status == 401:
            raise UserError(f"{self.name} refused the token: renew GITHUB_TOKEN or GH_TOKEN, or run `gh auth login`")
        if any(error.get("type") == "NOT_FOUND" and error.get("path") == ["repository"] for error in errors):
            raise UserError(f"{self.name} has no repository {self._project}, or the token may not read it")
        if (status == 403 and message) or kinds & {"FORBIDDEN", "INSUFFICIENT_SCOPES"}:
            raise UserError(f"the token may not read the pull requests and issues of {self._project}: {message}")
        if status == 404 or 300 <= status < 400:
            raise UserError(f"{self.name} has no GraphQL API (HTTP {status}): correct GITHUB_API_URL")
        if status in (502, 504) or errors:
            raise self._too_heavy(message or f"HTTP {status}")
        if status != 200 or not answer:
            raise Busy("its answer was not JSON" if status == 200 else f"HTTP {status}")
        return answer

    def _too_heavy(self, why: str) -> Busy:
        """This is how a query ends that takes GitHub over ten seconds."""
        self._most = max(self._most // 2, _SMALLEST_PAGE)
        return Busy(why)


def _pull(node: dict[str, Any], repository: str) -> Pull:
    # The token may see an issue in another, private repository. Its text is not this repository's to publish.
    issues = [
        (issue["title"], issue["body"])
        for issue in node["closingIssuesReferences"]["nodes"]
        if issue["repository"]["id"] == repository or not issue["repository"]["isPrivate"]
    ]
    commits = (each["commit"] for each in node["commits"]["nodes"])
    return Pull(
        number=node["number"],
        updated=node["updatedAt"],
        landed=node["mergeCommit"]["oid"] if node["mergeCommit"] else "",
        title=plain(node["title"]),
        body=plain(node["body"]),
        details=Details(
            issue=issue_text(issues),
            commits={
                each["oid"]: mark(datetime.fromisoformat(each["authoredDate"]), plain(each["message"]))
                for each in commits
            },
            commit_count=node["commits"]["totalCount"],
        ),
    )
