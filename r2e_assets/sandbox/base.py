"""The sandbox interface, and the sharing of images between the runs that need them."""

import re
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from r2e_assets.errors import Fault
from r2e_assets.home import Home
from r2e_assets.sandbox.environment import Environment
from verifier.watch import Finished

BUILD_TIMEOUT_SEC = 1800
# Above the verifier's own caps, so that it is the verifier that stops a patch, and a reward is written.
MEMORY_MB = 6144
PROCESSES = 2048
MAX_LOG_FILE_BYTES = 256 << 20
_KEPT_PACK_BYTES = 256 << 20  # about 2 GB of images

_OUR_FAULT = re.compile(
    r"dns error|name resolution|Name or service not known|resolve host|no such host|EAI_AGAIN|ENOTFOUND"
    r"|ECONN(REFUSED|RESET)|ETIMEDOUT"
    r"|[Cc]onnection (refused|reset|timed out)|[Nn]etwork is unreachable|operation timed out|i/o timeout"
    r"|error sending request|invalid peer certificate|\b(429 Too Many|50[0234] (Internal|Bad|Service|Gateway))"
    r"|No space left on device|Disk quota exceeded"
)


class BuildFailed(Exception):
    """The repository's own set-up failed."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log


def setup_failure(log: str) -> Exception:
    """Tells an outage from a broken repository."""
    found = _OUR_FAULT.search(log[-4000:])
    return Fault(f"set-up failed through the network or the disk ({found[0]})\n{log}") if found else BuildFailed(log)


@dataclass(frozen=True)
class Command:
    script: str
    logs: Path  # /logs: copied or mounted in, and read back
    seconds: float
    inputs: Mapping[str, Path] = field(default_factory=dict)  # by mount point
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False


class Sandbox(ABC):
    name: str

    def __init__(self, home: Home) -> None:
        self.home = home
        self._images: dict[str, Any] = {}
        self._users: Counter[str] = Counter()
        self._kept: dict[str, int] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @abstractmethod
    def offers(self, runtime: str, version: str, image: str) -> bool:
        """Whether it can supply this version of a language."""

    @abstractmethod
    def run(self, image: Any, command: Command) -> Finished:
        """Run a bash script in a fresh copy of the image. Nothing but /logs is kept."""

    @abstractmethod
    def _build(self, environment: Environment) -> Any:
        """Raises BuildFailed or Fault."""

    @abstractmethod
    def _remove(self, image: Any) -> None: ...

    @contextmanager
    def image(self, environment: Environment) -> Iterator[Any]:
        key = environment.key
        with self._locks[key]:
            if key not in self._images:
                self._images[key] = self._build(environment)
            self._users[key] += 1
            self._kept.pop(key, None)
        try:
            yield self._images[key]
        finally:
            with self._locks[key]:
                self._users[key] -= 1
                if not self._users[key] and key not in self._kept:
                    self._remove(self._images.pop(key))

    def keep(self, environment: Environment) -> None:
        """Call while its image is in use: spare it until its next use, if there is room."""
        size = len(environment.snapshot()) + (1 << 18)
        if size + sum(self._kept.copy().values()) <= _KEPT_PACK_BYTES:
            self._kept[environment.key] = size

    def close(self) -> None:
        while self._images:
            self._remove(self._images.popitem()[1])


def read_log(logs: Path, name: str) -> bytes | None:
    """A file that sandboxed code left. A link is not followed, since it would be read on the host."""
    path = logs / name
    if path.resolve() != logs.resolve() / name or not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(MAX_LOG_FILE_BYTES)
