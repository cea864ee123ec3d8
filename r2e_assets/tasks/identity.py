"""A task's content hash, and the digest that Harbor knows it by."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

_HASH_LINE = re.compile(rb'(?m)^content_hash = "[^"\n]*"$')


def read_files(folder: Path) -> dict[str, bytes]:
    """Every file below the folder. A link is not followed: it counts as a change."""
    files = {}
    for parent, folders, names in os.walk(folder):
        for name in [*names, *(name for name in folders if os.path.islink(f"{parent}/{name}"))]:
            path = Path(parent, name)
            plain = path.is_file() and not path.is_symlink()
            files[os.path.relpath(path, folder)] = path.read_bytes() if plain else b"\0not a plain file"
    return files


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
