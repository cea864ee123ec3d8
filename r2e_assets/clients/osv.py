"""Gets OSV records, from the API or from files."""

import json
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from r2e_assets.clients.osv_record import Vulnerability
from r2e_assets.core.errors import UserError
from r2e_assets.core.records import in_one_line

_SUFFIXES = (".json", ".yaml", ".yml")
_TIMEOUT_SEC = 60


def query(ecosystem: str, name: str) -> list[Vulnerability]:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    url = (os.environ.get("OSV_API_URL") or "https://api.osv.dev").rstrip("/")
    retry = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)
    question: dict[str, Any] = {"package": {"name": name, "ecosystem": ecosystem}}
    found, tokens = [], {None, ""}
    with requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=retry))
        while True:
            try:
                response = session.post(f"{url}/v1/query", json=question, timeout=_TIMEOUT_SEC)
                if response.status_code == 400:
                    raise UserError(f"OSV does not take the package {name} in {ecosystem}: check osv_ecosystem")
                response.raise_for_status()
                page = response.json()
            except (requests.RequestException, ValueError) as error:
                cause = type(error).__name__
                raise UserError(f"no answer from OSV at {url} ({cause}): try again, or give osv_path") from None
            found += _records(page, url)
            if (token := page.get("next_page_token")) in tokens:  # a page may hold a token and nothing else
                return found
            tokens.add(token)
            question["page_token"] = token


def read(path: Path, names: Collection[str]) -> list[Vulnerability]:
    """Reads a file, a folder or a zip. A database is large, so only files that hold one of `names` are parsed."""
    import yaml

    wanted = re.compile("|".join(r"[-_.\\/]+".join(map(re.escape, re.split("[-_./]+", name))) for name in names), re.I)
    found, any_file = [], False
    try:
        for name, content in _files(path):
            any_file = True
            try:
                text = content.decode("utf-8-sig")
                if wanted.search(text):
                    is_json = name.lower().endswith(".json")
                    found += _records(json.loads(text) if is_json else yaml.load(text, yaml.BaseLoader), name)
            except UnicodeDecodeError:
                raise UserError(f"{name} is not UTF-8: save it as UTF-8 text") from None
            except (ValueError, yaml.YAMLError, RecursionError) as error:
                raise UserError(f"cannot read the OSV record {name}: {' '.join(str(error).split())}") from None
    except (OSError, zipfile.BadZipFile, RuntimeError) as error:
        raise UserError(f"cannot read osv_path {path}: {getattr(error, 'strerror', None) or error}") from None
    if not any_file:
        raise UserError(f"osv_path {path} holds no {', '.join(_SUFFIXES)} file")
    return found


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    def is_record(name: str) -> bool:
        return name.lower().endswith(_SUFFIXES) and not re.search(r"(^|/)\.", name)

    if path.is_dir():
        for name in filter(is_record, sorted(str(each.relative_to(path)) for each in path.rglob("*"))):
            yield str(path / name), (path / name).read_bytes()
    elif path.suffix.lower() in _SUFFIXES:
        yield str(path), path.read_bytes()
    else:
        with zipfile.ZipFile(path) as archive:
            yield from ((f"{path}/{name}", archive.read(name)) for name in filter(is_record, archive.namelist()))


def _records(data: Any, where: str) -> list[Vulnerability]:
    """Parses one record, a list of them, or an answer of the API."""
    if isinstance(data, dict) and data.keys() <= {"vulns", "next_page_token"}:
        data = data.get("vulns") or []
    try:
        return [Vulnerability.model_validate(each) for each in (data if isinstance(data, list) else [data])]
    except ValidationError as error:
        raise UserError(f"{where} is not an OSV record: {in_one_line(error)}") from None
