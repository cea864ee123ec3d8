"""The Docker sandbox: it builds each task's real Dockerfile."""

import io
import tarfile
import time
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass

import docker
from docker.errors import APIError, DockerException, ImageNotFound

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.core.files import digest, is_locked
from r2e_assets.core.home import Home
from r2e_assets.core.records import Recipe
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC, Image, Sandbox
from r2e_assets.sandbox.caps import MEMORY_MB
from r2e_assets.sandbox.container import Container, daemon_errors
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.failures import BuildFailed, setup_failure
from r2e_assets.sandbox.server import MAX_OUTPUT_BYTES
from r2e_assets.sandbox.session import Session

TASK_IMAGES, SHARED_IMAGES = "r2e-task", "r2e-dependencies"


@dataclass(frozen=True)
class TaggedImage(Image):
    sandbox: Docker
    tag: str

    def open(self, network: bool = False) -> Session:
        container = Container(self.sandbox.api, self.tag, self.sandbox.online_mode if network else "none")
        return Session(container, disk_folders=["/"])

    def remove(self) -> None:
        self.sandbox.remove_tag(self.tag)


class Docker(Sandbox):
    name = "docker"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        try:
            self.api = docker.from_env(timeout=BUILD_TIMEOUT_SEC, max_pool_size=64).api
            # A daemon that was started without a bridge can give the network in only one way.
            self.online_mode = "bridge" if self.api.networks(names=["bridge"]) else "host"
        except DockerException, OSError:
            raise UserError("no Docker daemon answers: start one, or set DOCKER_HOST") from None
        self._offered: dict[str, bool] = {}
        self._shared: dict[str, Exception | None] = {}
        # A task's image is named after its process's scratch folder, so that a killed process's can be told.
        ours = f"{TASK_IMAGES}:{digest(home.root)}."
        self._prefix = f"{ours}{home.new_scratch().parent.name}."
        for tag in self._tags(TASK_IMAGES):
            if tag.startswith(ours) and not is_locked(home.scratch_root / tag.split(".")[1]):
                self._remove_unstarted(tag)
                self.remove_tag(tag)

    def offers(self, runtime: str, version: str, image: str) -> bool:
        with self._locks[image], daemon_errors():
            if (is_offered := self._offered.get(image)) is None:
                is_offered = self._offered[image] = self._has(image) or self._pull(image)
            return is_offered

    def base_id(self, recipe: Recipe) -> str:
        self._require(recipe)
        with daemon_errors():
            return str(self.api.inspect_image(recipe.image)["Id"])

    def _require(self, recipe: Recipe) -> None:
        if not self.offers(recipe.runtime, recipe.version, recipe.image):
            raise Fault(f"Docker cannot get the base image {recipe.image}")

    def lasting_image(self, environment: Environment) -> TaggedImage:
        tag = f"{SHARED_IMAGES}:{digest(environment.key, self.base_id(environment.recipe))}"
        with self.home.lock("image", tag), daemon_errors():
            if not self._has(tag):
                self._build_as(environment, tag)
        return TaggedImage(self, tag)

    def forget_failures(self) -> None:
        self._shared = {key: None for key, failure in self._shared.copy().items() if not failure}
        self._offered = {image: True for image, is_offered in self._offered.copy().items() if is_offered}

    def _build(self, environment: Environment) -> TaggedImage:
        return TaggedImage(self, self._build_as(environment, f"{self._prefix}{uuid.uuid4().hex}"))

    def _build_as(self, environment: Environment, tag: str) -> str:
        self._require(environment.recipe)
        for key, dockerfile in environment.shared_dockerfiles.items():
            self._build_shared(environment, key, dockerfile)
        return self._build_tag(environment.files, tag)

    def _build_shared(self, environment: Environment, key: str, dockerfile: bytes) -> None:
        """Gives shared layers a tag of their own, so that they outlast each task's image. A run tries each once."""
        with self._locks[f"shared {key}"]:
            if key not in self._shared:
                self._shared[key] = None
                try:
                    self._build_tag({**environment.files, "Dockerfile": dockerfile}, f"{SHARED_IMAGES}:{key}")
                except (BuildFailed, Fault) as error:
                    self._shared[key] = error
        if failure := self._shared.get(key):
            raise failure

    def _build_tag(self, files: Mapping[str, bytes], tag: str) -> str:
        log = ""
        with daemon_errors():
            events = self.api.build(
                fileobj=io.BytesIO(_tar(files)),
                custom_context=True,
                tag=tag,
                network_mode=self.online_mode,
                rm=True,
                forcerm=True,
                decode=True,
                timeout=BUILD_TIMEOUT_SEC,
                use_config_proxy=False,
                container_limits={"memory": MEMORY_MB << 20, "memswap": MEMORY_MB << 20},
            )
            # A build that prints for ever is not caught by the socket's time-out.
            deadline = time.monotonic() + BUILD_TIMEOUT_SEC
            with closing(events):
                for event in events:
                    log = (log + event.get("stream", ""))[-MAX_OUTPUT_BYTES:]
                    if time.monotonic() > deadline:
                        raise setup_failure(log, stopped="time")
                    if "returned a non-zero code" in event.get("error", ""):
                        raise setup_failure(log + event["error"])
                    if "error" in event:
                        raise Fault(f"Docker failed: {event['error']}")
        return tag

    def remove_tag(self, image: str) -> None:
        with suppress(DockerException, OSError):
            self.api.remove_image(image, force=True)

    def _remove_unstarted(self, image: str) -> None:
        """A container removes itself only once it has run."""
        with suppress(DockerException, OSError):
            for container in self.api.containers(filters={"status": "created", "label": "r2e"}, all=True):
                if container["Image"] == image:
                    self.api.remove_container(container, force=True)

    def remove_all(self) -> int:
        """Removes every image that r2e built on this daemon, and returns how many there were."""
        tags = [*self._tags(TASK_IMAGES), *self._tags(SHARED_IMAGES)]
        for tag in tags:
            self.remove_tag(tag)
        return len(tags)

    def _tags(self, name: str) -> list[str]:
        with daemon_errors():
            return [tag for image in self.api.images(name) for tag in image["RepoTags"] or () if tag.startswith(name)]

    def _has(self, image: str) -> bool:
        try:
            self.api.inspect_image(image)
        except ImageNotFound:
            return False
        return True

    def _pull(self, image: str) -> bool:
        with suppress(APIError):
            self.api.pull(image)
        return self._has(image)


def _tar(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
