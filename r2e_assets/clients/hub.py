"""One dataset on the Hugging Face Hub. Every method raises Busy when asking again may help."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import huggingface_hub as hf
from huggingface_hub import constants, errors
from huggingface_hub.utils import (  # type: ignore[attr-defined]  # documented, but not in __all__
    build_hf_headers,
    disable_progress_bars,
    hf_raise_for_status,
    parse_ratelimit_headers,
)

from r2e_assets.clients.retry import Busy, rate_limited
from r2e_assets.core.errors import UserError
from r2e_assets.git.tokens import checked

_TIMEOUT_SEC = 120


@dataclass(frozen=True)
class Blob:
    size: int
    checksum: str  # git's id, or a large file's SHA-256; empty where the Hub has only a hash of its own

    def matches(self, data: bytes) -> bool:
        found = hashlib.sha256(data) if len(self.checksum) == 64 else hashlib.sha1(b"blob %d\0%b" % (len(data), data))
        return len(data) == self.size and self.checksum in ("", found.hexdigest())


@dataclass(frozen=True)
class Snapshot:
    commit: str
    private: bool
    files: dict[str, Blob]


class Hub:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"(?!.*(\.\.|--|\.git$))\w([\w.-]*\w)?/\w([\w.-]{0,94}\w)?", name, re.ASCII):
            raise UserError(f"{name!r} is not a Hub dataset's name: give OWNER/NAME")
        endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self.name, self.service, self.url = name, f"the Hub at {endpoint}", f"{endpoint}/datasets/{name}"
        self._token = checked(hf.get_token() or "", endpoint)
        self._api = hf.HfApi(endpoint, self._token or False)
        logging.getLogger(hf.__name__).setLevel(logging.ERROR)
        disable_progress_bars()
        constants.HF_HUB_DISABLE_TELEMETRY = True  # it also keeps a file in the user's home

    def snapshot(self, revision: str | None = None) -> Snapshot | None:
        """Returns None if there is no such dataset, or none that we may see."""
        with self._asking():
            try:
                info = self._api.dataset_info(self.name, revision=revision, expand=["sha", "private"])
            except errors.RepositoryNotFoundError as error:
                if isinstance(error, errors.GatedRepoError):
                    raise
                return None
            except errors.RevisionNotFoundError:
                raise UserError(f"{self.name} has no branch, tag or commit named {revision!r}") from None
            if not info.sha:
                raise Busy("its answer named no commit")
            entries = self._api.list_repo_tree(self.name, recursive=True, revision=info.sha, repo_type="dataset")
            files = {
                each.path: Blob(each.size, each.lfs.sha256 if each.lfs else "" if each.xet_hash else each.blob_id)
                for each in entries
                if isinstance(each, hf.RepoFile)
            }
        return Snapshot(info.sha, bool(info.private), files)

    def create(self, private: bool) -> None:
        if not self._token:
            raise UserError("pushing to the Hub needs a token: set HF_TOKEN, or run `hf auth login`")
        with self._asking():
            self._api.create_repo(self.name, repo_type="dataset", private=private, exist_ok=True)

    def read(self, snapshot: Snapshot, path: str) -> bytes:
        """Reads a file in one request. hf_hub_download would take two, and write outside the folder that was named."""
        url = f"{self.url}/resolve/{snapshot.commit}/{quote(path)}"
        with self._asking():
            response = hf.get_session().get(url, headers=build_hf_headers(token=self._token or False))
            hf_raise_for_status(response)
        if not snapshot.files[path].matches(response.content):
            raise Busy(f"checksum mismatch in {path!r}")
        return response.content

    def commit(self, parent: str, message: str, write: Mapping[str, bytes], delete: Iterable[str]) -> str:
        """Commits all of it or none, and none if the dataset has moved on from `parent`."""
        with self._asking():
            operations: list[hf.CommitOperation] = [hf.CommitOperationDelete(path, is_folder=False) for path in delete]
            operations += [hf.CommitOperationAdd(path, data) for path, data in write.items()]
            done = self._api.create_commit(
                self.name, operations, commit_message=message, repo_type="dataset", parent_commit=parent
            )
        return done.oid

    @contextmanager
    def _asking(self) -> Iterator[None]:
        hf.get_session().timeout = _TIMEOUT_SEC  # it has none of its own
        try:
            yield
        except errors.HfHubHTTPError as error:
            raise self._explained(error) from None
        except Busy, UserError:
            raise
        except Exception as error:  # its transports (HTTP, LFS, Xet) have no error class in common
            if type(error) is ValueError:
                raise UserError(f"cannot use {self.url}: {' '.join(str(error).split())}") from None
            unreachable = type(error).__name__.startswith("Connect")
            raise Busy(
                "it cannot be reached" if unreachable else f"no usable answer ({type(error).__name__})"
            ) from None

    def _explained(self, error: errors.HfHubHTTPError) -> Exception:
        status, headers = error.response.status_code, error.response.headers
        message = " ".join((error.server_message or "").split())[:200] or f"HTTP {status}"
        if status == 429:
            limit = parse_ratelimit_headers(headers)
            return rate_limited(
                {"retry-after": str(limit.reset_in_seconds)} if limit and not limit.remaining else headers
            )
        if status in (409, 412):
            return Moved("others keep writing to the dataset")
        if status == 408 or status >= 500:
            return Busy(f"HTTP {status}")
        if status == 401:
            return UserError(f"{self.service} refused the token, or got none: set HF_TOKEN, or run `hf auth login`")
        return UserError(f"{self.service} refused access to {self.name}: {message}")


class Moved(Busy):
    """Someone else committed first."""

    tries = 12
