"""Reads and writes cache entries. An entry that is missing or damaged is a miss, so a cache heals itself."""

import gzip
import zlib
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from r2e_assets.core.files import write_atomic

UNREADABLE = (EOFError, gzip.BadGzipFile, zlib.error, ValidationError)  # what a cut or garbled file raises


def load[T](path: Path, shape: type[T]) -> T | None:
    """Returns the entry, or None on a miss. A name that ends in .gz is read as compressed."""
    try:
        data = path.read_bytes()
        value: T = _adapter(cast(Hashable, shape)).validate_json(
            gzip.decompress(data) if path.suffix == ".gz" else data
        )
    except (FileNotFoundError, *UNREADABLE):
        return None
    return value


def store(path: Path, value: object) -> None:
    data = to_json(value)
    write_atomic(path, gzip.compress(data, compresslevel=1) if path.suffix == ".gz" else data, durable=False)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
