"""A task's content hash, and the digest that Harbor knows it by."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from r2e_assets.files import read_files

_HASH_LINE = re.compile(rb'(?m)^content_hash = "[^"\n]*"$')


def harbor_digest(files: Mapping[str, bytes]) -> str:
    """`task.digest` in a Harbor trial's lock.json."""
    listing = "".join(f"{name}\0{hashlib.sha256(files[name]).hexdigest()}\n" for name in sorted(files))
    return f"sha256:{hashlib.sha256(listing.encode(errors='surrogateescape')).hexdigest()}"


def content_hash(files: Mapping[str, bytes]) -> str:
    """Covers every file. task.toml holds the result, so that one line is hashed as empty."""
    return harbor_digest({**files, "task.toml": with_hash(files.get("task.toml", b""), "")})


def with_hash(config: bytes, value: str) -> bytes:
    return _HASH_LINE.sub(f'content_hash = "{value}"'.encode(), config, count=1)


def is_intact(folder: Path, expected: str) -> bool:
    files = read_files(folder)
    return content_hash(files) == expected and with_hash(files["task.toml"], expected) == files["task.toml"]
