"""What a sandbox and its images offer, and the sharing of an image between the runs that need it."""

import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from r2e_assets.core.home import Home
from r2e_assets.core.records import Recipe
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.session import Finished, Session

BUILD_TIMEOUT_SEC = 1800
_KEPT_PACK_BYTES = 256 << 20  # about 2 GB of images
_IMAGE_OVERHEAD_BYTES = 256 << 10


class Image(ABC):
    """A built environment."""

    sandbox: Sandbox

    @abstractmethod
    def open(self, network: bool = False) -> Session:
        """Starts a fresh copy of the image. What is written in it is thrown away when it is closed."""

    @abstractmethod
    def remove(self) -> None:
        """Frees what is this image's alone. What it shares with others stays in the cache."""

    def run(
        self,
        script: str,
        seconds: float,
        files: Mapping[str, bytes] | None = None,
        env: Mapping[str, str] | None = None,
        network: bool = False,
        results: str = "/logs",
    ) -> tuple[Finished, dict[str, bytes]]:
        """Runs one script in a session of its own, after putting `files` there.

        Returns how it ended, with both streams as `stdout`, and the files that it left at or below `results`.
        """
        with self.open(network) as session:
            if files:
                session.put(files)
            done = session.exec(f"exec 2>&1\n{script}", seconds, env)
            return done, session.get(results) if session.is_open else {}


class Preopened(Image):
    """An image whose one session starts now, on another thread, while the caller does something else."""

    def __init__(self, image: Image, network: bool) -> None:
        self.sandbox = image.sandbox
        starter = ThreadPoolExecutor(1)
        self._session = starter.submit(image.open, network)
        starter.shutdown(wait=False)

    def open(self, network: bool = False) -> Session:
        return self._session.result()

    def remove(self) -> None:
        """Closes the session, if it was not used."""
        if not self._session.exception():
            self._session.result().close()


class Sandbox(ABC):
    name: str

    def __init__(self, home: Home) -> None:
        self.home = home
        self._images: dict[str, Image] = {}
        self._users: Counter[str] = Counter()
        self._kept: dict[str, int] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @abstractmethod
    def offers(self, runtime: str, version: str, image: str) -> bool:
        """Tells whether it can supply this version of a language."""

    @abstractmethod
    def base_id(self, recipe: Recipe) -> str:
        """Names what really stands for the recipe's base image here. A cached result holds only while that stays."""

    @abstractmethod
    def _build(self, environment: Environment) -> Image:
        """Raises BuildFailed or Fault."""

    @abstractmethod
    def lasting_image(self, environment: Environment) -> Image:
        """Returns an image that stays in the cache, for every process, until `r2e clean`. It is built if need be."""

    @abstractmethod
    def forget_failures(self) -> None:
        """Lets each build that failed be tried again. Otherwise a sandbox tries a shared build only once."""

    @contextmanager
    def image(self, environment: Environment) -> Iterator[Image]:
        """Builds the image, or joins those who use it. The last to leave removes it, unless it is kept."""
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
                    self._images.pop(key).remove()

    def keep(self, environment: Environment) -> None:
        """Spares an image that is in use until its next use, if there is room."""
        size = sum(map(len, environment.packs().values())) + _IMAGE_OVERHEAD_BYTES
        if size + sum(self._kept.copy().values()) <= _KEPT_PACK_BYTES:
            self._kept[environment.key] = size

    def close(self) -> None:
        while self._images:
            self._images.popitem()[1].remove()
