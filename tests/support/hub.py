"""A loopback Hugging Face Hub: the calls that huggingface_hub makes for datasets, with the Hub's limits."""

import base64
import hashlib
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

_LARGE = (".parquet", ".pack")
_PAGE = 1000


@dataclass
class Dataset:
    private: bool
    history: list = field(
        default_factory=lambda: [{".gitattributes": b"*.parquet filter=lfs\n"}]
    )  # each commit's files
    written: list = field(default_factory=list)  # each commit's paths

    @property
    def files(self):
        return self.history[-1]

    @property
    def head(self):
        return f"{len(self.history) - 1:040x}"

    def at(self, revision):
        known = re.fullmatch(r"[0-9a-f]{40}", revision) and int(revision, 16) < len(self.history)
        return len(self.history) - 1 if revision == "main" else int(revision, 16) if known else None

    def put(self, changes):
        """None deletes."""
        self.history.append({path: data for path, data in {**self.files, **changes}.items() if data is not None})


class Hub:
    """`before_commit` and `after_commit` are given the commit's number, and may return an answer in its place."""

    token = "hf_loopbackSecretOfTheHub"

    def __init__(self):
        self.url, self.datasets, self.large, self.commits = "", {}, {}, 0
        self.before_commit = self.after_commit = lambda number: None
        self.corrupt = ""  # a file that is damaged on its way out
        self.lock = threading.RLock()

    def env(self):
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": self.token, "HF_HUB_DISABLE_XET": "1"}

    def __call__(self, request):
        url = urlsplit(request.path)
        given = request.headers.get("authorization")
        if url.path.startswith("/storage/"):
            self.large[hashlib.sha256(request.body).hexdigest()] = request.body
            return 200, b""
        if given != f"Bearer {self.token}" and (given or request.method == "POST"):
            return 401, {}, {"x-error-message": "Invalid credentials in Authorization header"}
        if url.path == "/api/validate-yaml":
            assert yaml.safe_load(request.json["content"].split("---\n")[1])
            return 200, {"errors": [], "warnings": []}
        with self.lock:
            if url.path == "/api/repos/create":
                name = "{organization}/{name}".format(**request.json)
                status = 409 if name in self.datasets else 200
                self.datasets.setdefault(name, Dataset(request.json["visibility"] == "private"))
                return status, {"url": f"{self.url}/datasets/{name}"}
            route = r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/(\w+)/([^/]+)/?(.*))?"
            name, verb, revision, path = re.fullmatch(route, url.path).groups()
            dataset = self.datasets.get(name)
            if not dataset or (dataset.private and not given):
                return 404 if given else 401, {}, {"x-error-code": "RepoNotFound"}
            if verb == "info":
                return 200, {"objects": [self.upload_action(each) for each in request.json["objects"]]}
            if (number := dataset.at(revision or "main")) is None:
                return 404, {}, {"x-error-code": "RevisionNotFound"}
            if verb == "commit":
                self.commits += 1
                return self.before_commit(self.commits) or self.commit(name, dataset, request.body)
            files = dataset.history[number]
        if verb == "tree":
            start = int(dict(parse_qsl(url.query)).get("cursor", 0))
            link = {"link": f'<{self.url}{url.path}?cursor={start + _PAGE}>; rel="next"'}
            rows = [_listed(path, files[path]) for path in list(files)[start : start + _PAGE]]
            return 200, rows, link if start + _PAGE < len(files) else {}
        if verb == "resolve":
            return 200, files[unquote(path)] + b"!" * (unquote(path) == self.corrupt)
        if verb == "preupload":
            paths = [each["path"] for each in request.json["files"]]
            modes = {path: "lfs" if path.endswith(_LARGE) else "regular" for path in paths}
            return 200, {"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]}
        return 200, {"id": name, "sha": f"{number:040x}", "private": dataset.private}

    def upload_action(self, blob):
        action = {"actions": {"upload": {"href": f"{self.url}/storage/{blob['oid']}"}}}
        return blob if blob["oid"] in self.large else {**blob, **action}

    def commit(self, name, dataset, body):
        header, *operations = map(json.loads, body.splitlines())
        if header["value"].get("parentCommit", dataset.head) != dataset.head:
            return 412, {"error": "A commit has happened since. Please refresh and try again."}
        changes = {}
        for kind, value in ((each["key"], each["value"]) for each in operations):
            assert kind != "deletedFile" or value["path"] in dataset.files
            changes[value["path"]] = (
                base64.b64decode(value["content"]) if kind == "file" else self.large.get(value.get("oid"))
            )
            assert kind == "deletedFile" or changes[value["path"]] is not None
        if widest_folder({**dataset.files, **changes}) > 10_000:
            return 400, {"error": "Your push was rejected because it contains too many files per directory"}
        dataset.put(changes)
        dataset.written.append(list(changes))
        answer = {"commitOid": dataset.head, "commitUrl": f"{self.url}/datasets/{name}/commit/{dataset.head}"}
        return self.after_commit(self.commits) or (200, answer)


def widest_folder(paths):
    entries = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            entries[path].add(name)
    return max(map(len, entries.values()))


def _listed(path, data):
    row = {"type": "file", "path": path, "size": len(data)}
    if not path.endswith(_LARGE):
        return {**row, "oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return {**row, "oid": hashlib.sha1(repr(lfs).encode()).hexdigest(), "lfs": lfs}
