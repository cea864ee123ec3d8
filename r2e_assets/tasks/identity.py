"""A task's content hash, and the digest that Harbor knows it by."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from r2e_assets.core.files import read_files

_HASH_LINE = re.compile(rb'(?m)^content_hash = "[^"\n]*"$')


def harbor_digest(files: Mapping[str, bytes]) -> str:
    """Returns `task.digest` as it is in a Harbor trial's lock.json."""
    listing = "".join(f"{name}\0{hashlib.sha256(files[name]).hexdigest()}\n" for name in sorted(files))
    return f"sha256:{hashlib.sha256(listing.encode(errors='surrogateescape')).hexdigest()}"


def content_hash(files: Mapping[str, bytes]) -> str:
    """Hashes every file. task.toml holds the result, so that one line is hashed as empty."""
    return harbor_digest({**files, "task.toml": with_hash(files.get("task.toml", b""), "")})


def with_hash(config: bytes, value: str) -> bytes:
    return _HASH_LINE.sub(f'content_hash = "{value}"'.encode(), config, count=1)


def is_intact(folder: Path, expected: str) -> bool:
    return has_hash(read_files(folder), expected)


def has_hash(files: Mapping[str, bytes], expected: str) -> bool:
    """Tells whether the files are those that the hash covers, and whether task.toml states it."""
    return content_hash(files) == expected and with_hash(files["task.toml"], expected) == files["task.toml"]
