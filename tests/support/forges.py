"""Loopback forges: a real repository served by `git http-backend`, and an API over the pull requests merged in it."""

import base64
import json
import os
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import graphql

from r2e_assets.core.records import Settings
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.git.naming import register
from r2e_assets.stages import mine
from r2e_assets.stages.partition import Partition
from r2e_assets.storage import open_home
from tests.support.drive import need
from tests.support.repos import Repo

HTML = (200, b"<html><body>Whoa there!</body></html>", {"content-type": "text/html"})


@cache
def github_schema():
    """The one that GitHub publishes."""
    need("npm")
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", "--silent", "--prefer-offline", "@octokit/graphql-schema@16"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
            return graphql.build_client_schema(json.load(package.extractfile("package/schema.json")))


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Merged:
    number: int
    how: str
    before: str  # the target branch
    after: str
    updated: float
    title: str = "Make the sum of two numbers right"
    body: str = ""
    commits: list = field(default_factory=list)  # id, author date, message
    issues: list = field(default_factory=list)  # title, body, and "here", "public" or "private"


class Forge:
    """`faults` maps the number of an API request to the answer that it gets instead."""

    def __init__(self, folder, project, token):
        self.root, self.project, self.token = folder, project, token
        self.repo = Repo(folder / f"{project}.git")
        self.pulls, self.faults, self.calls, self.url = [], {}, [], ""

    @property
    def source(self):
        return f"{self.url}/{self.project}"

    def branch(self, name, *changes, start="main"):
        self.repo.git("checkout", "-qb", name, start)
        for at, files in enumerate(changes):
            self.repo.commit(f"Handle case {at} of the {name} problem", files)
        self.repo.git("checkout", "-q", "main")

    def merge(self, number, branch, how, message=None, **fields):
        git = self.repo.git
        before = git("rev-parse", "main").strip()
        rows = git("log", "-z", "--reverse", "--format=%H %aI %B", f"main..{branch}").split("\0")[:-1]
        if how == "merge":
            git("merge", "--no-ff", branch, "-m", message or f"Merge pull request #{number} from fork/{branch}\n\nFix")
        elif how == "squash":
            git("merge", "--squash", branch)
            git("commit", "-m", message or f"Fix it (#{number})")
        else:
            if how == "rebase":
                git("rebase", "--force-rebase", "--no-keep-empty", "main", git("rev-parse", branch).strip())
                branch = git("rev-parse", "HEAD").strip()
                git("checkout", "-q", "main")
            git("merge", "--ff-only", branch)
        after, commits = git("rev-parse", "main").strip(), [row.split(" ", 2) for row in rows]
        self.pulls.append(Merged(number, how, before, after, self.repo.clock, commits=commits, **fields))
        return self.pulls[-1]

    def pad(self, count, updated, step=1):
        """Pull requests that were merged into some other branch."""
        first = 1000 + len(self.pulls)
        self.pulls += [Merged(first + at, "merge", "", "f" * 40, updated + at * step) for at in range(count)]

    def newest_first(self):
        return sorted(self.pulls, key=lambda pull: (pull.updated, pull.number), reverse=True)

    def __call__(self, request):
        url = urlsplit(request.path)
        if "/api/" not in url.path:
            return self.serve_git(request, url)
        self.calls.append(request)
        fault = self.faults.get(len(self.calls))
        if answer := fault() if callable(fault) else fault:
            return answer
        if request.headers.get("authorization", " ").split(" ")[1] != self.token:
            return 401, {"message": "Bad credentials"}
        return self.api(request, url)

    def serve_git(self, request, url):
        given = base64.b64decode(request.headers.get("authorization", " ").split(" ")[1]).decode()
        if self.token not in given.split(":"):
            return 401, b"", {"www-authenticate": 'Basic realm="forge"'}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": re.sub(r"(\.git)?/(info/refs|git-upload-pack)$", r".git/\2", url.path),
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = {name.lower(): value for name, value in (row.split(": ", 1) for row in head.decode().split("\r\n"))}
        return int(headers.pop("status", "200")[:3]), body, headers


class GitHub(Forge):
    """Laid out as GitHub Enterprise is. Queries are validated and run against the published schema."""

    def env(self):
        return {"GITHUB_API_URL": f"{self.url}/api/v3", "GITHUB_TOKEN": self.token}

    def api(self, request, url):
        if url.path != "/api/graphql":
            return 404, {"message": "Not Found"}
        asked = request.json
        if "{owner}/{name}".format(**asked["variables"]) != self.project:
            error = {"type": "NOT_FOUND", "path": ["repository"], "message": "Could not resolve to a Repository"}
            return 200, {"data": {"repository": None}, "errors": [error]}
        root = {"repository": lambda _, **__: {"id": "here", "pullRequests": self.listing}}
        return 200, graphql.graphql_sync(github_schema(), asked["query"], root, None, asked["variables"]).formatted

    def listing(self, _, states, orderBy, first, after=None):
        assert (states, orderBy) == (["MERGED"], {"field": "UPDATED_AT", "direction": "DESC"}) and 1 <= first <= 100
        rest = [pull for pull in self.newest_first() if not after or [pull.updated, pull.number] < json.loads(after)]
        page = rest[:first]
        end = json.dumps([page[-1].updated, page[-1].number]) if page else None
        return {"pageInfo": {"hasNextPage": len(rest) > first, "endCursor": end}, "nodes": map(self.node, page)}

    def node(self, pull):
        commits = [{"commit": {"oid": oid, "authoredDate": date, "message": text}} for oid, date, text in pull.commits]
        issues = [
            {"title": title, "body": body, "repository": {"id": where, "isPrivate": where != "public"}}
            for title, body, where in pull.issues
        ]
        return {
            "number": pull.number,
            "updatedAt": iso(pull.updated),
            "title": pull.title,
            "body": pull.body,
            "mergeCommit": {"oid": pull.after} if pull.after else None,
            "closingIssuesReferences": lambda _, first, **__: {"nodes": issues[:first]},
            "commits": lambda _, last: {"totalCount": len(commits), "nodes": commits[-last:]},
        }


class GitLab(Forge):
    def env(self):
        return {"GITLAB_URL": self.url, "GITLAB_TOKEN": self.token}

    def serve_git(self, request, url):
        if ".git/" not in url.path:
            return 301, b"", {"location": request.path.replace("/info/refs", ".git/info/refs")}
        return super().serve_git(request, url)

    def api(self, request, url):
        query, prefix = dict(parse_qsl(url.query)), f"/api/v4/projects/{quote(self.project, safe='')}/merge_requests"
        if not url.path.startswith(prefix):
            return 404, {"message": "404 Project Not Found"}
        if url.path == prefix:
            assert (query["state"], query["order_by"], query["sort"]) == ("merged", "updated_at", "desc")
            edge = datetime.fromisoformat(query.get("updated_before", "2999-01-01T00:00Z")).timestamp()
            rows = [self.row(pull) for pull in self.newest_first() if pull.updated <= edge]
        else:
            number, part = url.path.split("/")[-2:]
            (pull,) = (pull for pull in self.pulls if pull.number == int(number))
            rows = {
                "commits": [
                    {"id": oid, "authored_date": date, "message": text} for oid, date, text in pull.commits[::-1]
                ],
                "closes_issues": [
                    {"title": title, "description": body, "project_id": 3, "confidential": where == "private"}
                    for title, body, where in pull.issues
                ]
                + [{"id": "JIRA-1", "title": "External Issue JIRA-1"}],
            }[part]
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        return 200, rows[size * (page - 1) : size * page], {"x-next-page": page + 1 if rows[size * page :] else ""}

    def row(self, pull):
        return {
            "iid": pull.number,
            "project_id": 3,
            "updated_at": iso(pull.updated),
            "title": pull.title,
            "description": pull.body or None,
            "sha": pull.after if pull.how == "rebase" or not pull.commits else pull.commits[-1][0],
            "merge_commit_sha": pull.after if pull.how == "merge" else None,
            "squash_commit_sha": pull.after if pull.how == "squash" else None,
        }


def mined(source, **options):
    """The first stage's items by number, and its notes."""
    partition = Partition(open_home(), register(open_home(), str(source)).name, "pr_diff")
    with partition.working():
        summary = mine.raw_prs(partition, Settings(options=options, sandbox="bubblewrap"))
    return {int(item.key): item for item in partition.results.records("raw_prs", HistoryItem)}, summary.notes
