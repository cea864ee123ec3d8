"""The Docker sandbox: it builds each task's real Dockerfile."""

import io
import tarfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils.socket import STDOUT, frames_iter

from r2e_assets.errors import Fault, UserError
from r2e_assets.files import digest, is_locked, read_files
from r2e_assets.home import Home
from r2e_assets.sandbox.base import (
    BUILD_TIMEOUT_SEC,
    MAX_LOG_FILE_BYTES,
    MEMORY_MB,
    PROCESSES,
    BuildFailed,
    Command,
    Sandbox,
    setup_failure,
)
from r2e_assets.sandbox.environment import Environment
from r2e_assets.templating import render
from verifier.watch import MAX_OUTPUT_BYTES, Finished

TASK_IMAGES, DEPENDENCY_IMAGES = "r2e-task", "r2e-dependencies"
_TIMED_OUT = 124
_MAX_TASKS = 4 * PROCESSES  # Docker's cap counts threads too


@contextmanager
def _daemon() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError, tarfile.TarError) as error:
        raise Fault(f"Docker failed: {error}") from error


class Docker(Sandbox):
    name = "docker"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        try:
            self.api = docker.from_env(timeout=BUILD_TIMEOUT_SEC, max_pool_size=64).api
            # A daemon that was started without a bridge can give the network in only one way.
            self._online = "bridge" if self.api.networks(names=["bridge"]) else "host"
        except (DockerException, OSError):
            raise UserError("no Docker daemon answers: start one, or set DOCKER_HOST") from None
        self._offered: dict[str, bool] = {}
        self._dependencies: dict[str, Exception | None] = {}
        # A task's image is named after its process's scratch folder, so that a killed process's can be told.
        ours = f"{TASK_IMAGES}:{digest(home.root)}."
        self._prefix = f"{ours}{home.new_scratch().parent.name}."
        for tag in self._tags(TASK_IMAGES):
            if tag.startswith(ours) and not is_locked(home.scratch_root / tag.split(".")[1]):
                self._remove_unstarted(tag)
                self._remove(tag)

    def offers(self, runtime: str, version: str, image: str) -> bool:
        with self._locks[image], _daemon():
            if image not in self._offered:
                self._offered[image] = self._has(image) or self._pull(image)
            return self._offered[image]

    def run(self, image: str, command: Command) -> Finished:
        """All goes through the container's own streams, since Docker starts a process for each copy or exec."""
        folders = {"/logs": command.logs, **command.inputs}
        files = {f"{top[1:]}/{name}": data for top, each in folders.items() for name, data in read_files(each).items()}
        inputs = _tar(files, ["logs/verifier", "logs/artifacts"])
        script = render(__package__, "container.sh", command=command, size=len(inputs), max_bytes=MAX_LOG_FILE_BYTES)
        result, output = bytearray(), bytearray()
        with _daemon(), self._container(image, command.network) as socket:
            getattr(socket, "_sock", socket).sendall(script.encode() + b"\0" + inputs)
            for stream, chunk in frames_iter(socket, tty=False):
                kept, most = (result, 2 * MAX_LOG_FILE_BYTES) if stream == STDOUT else (output, MAX_OUTPUT_BYTES)
                kept += chunk
                del kept[:-most]
            logs, _, status = result.rpartition(b" status ")
            if not status.strip().isdigit():
                raise Fault(
                    f"Docker failed: a container ended before its command did\n{output.decode(errors='replace')}"
                )
            if len(logs) < MAX_LOG_FILE_BYTES:
                with tarfile.open(fileobj=io.BytesIO(logs)) as tar:
                    plain = [each.replace(name=each.name.removeprefix("logs/")) for each in tar if each.isfile()]
                    tar.extractall(command.logs, plain, filter="data")
        return Finished(int(status), bytes(output), "time" if int(status) == _TIMED_OUT else "")

    @contextmanager
    def _container(self, image: str, network: bool) -> Iterator[Any]:
        """Yields its streams. It runs the script that it is sent, which keeps keys out of the container's settings."""
        limits = self.api.create_host_config(
            auto_remove=True,
            network_mode=self._online if network else "none",
            mem_limit=f"{MEMORY_MB}m",
            memswap_limit=f"{MEMORY_MB}m",
            pids_limit=_MAX_TASKS,
            security_opt=["no-new-privileges"],
            log_config={"type": "none"},
        )
        shell = ["bash", "-c", 'read -rd "" script && eval "$script"']
        container = self.api.create_container(
            image, entrypoint=shell, stdin_open=True, host_config=limits, labels=["r2e"], network_disabled=not network
        )["Id"]
        try:
            socket = self.api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self.api.start(container)
        except BaseException:
            self.api.remove_container(container, force=True)
            raise
        with closing(socket._response):
            yield socket

    def _build(self, environment: Environment) -> str:
        recipe = environment.recipe
        if not self.offers(recipe.runtime, recipe.version, recipe.image):
            raise Fault(f"Docker cannot get the base image {recipe.image}")
        # The shared layers get a tag of their own, so that they outlast each task's image.
        key = environment.dependencies_key
        with self._locks[key]:
            if key not in self._dependencies:
                self._dependencies[key] = None
                try:
                    self._build_stage(environment, f"{DEPENDENCY_IMAGES}:{key}", "dependencies")
                except (BuildFailed, Fault) as error:
                    self._dependencies[key] = error
        if failure := self._dependencies[key]:
            raise failure
        return self._build_stage(environment, f"{self._prefix}{uuid.uuid4().hex}", None)

    def _build_stage(self, environment: Environment, tag: str, target: str | None) -> str:
        log = ""
        with _daemon():
            events = self.api.build(
                fileobj=io.BytesIO(_tar(environment.files)),
                custom_context=True,
                tag=tag,
                target=target,
                network_mode=self._online,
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
                    if "returned a non-zero code" in event.get("error", "") or time.monotonic() > deadline:
                        raise setup_failure(log + event.get("error", "stopped at the cap on time"))
                    if "error" in event:
                        raise Fault(f"Docker failed: {event['error']}")
        return tag

    def _remove(self, image: str) -> None:
        with suppress(DockerException, OSError):
            self.api.remove_image(image, force=True)

    def _remove_unstarted(self, image: str) -> None:
        """A container removes itself only once it has run."""
        with suppress(DockerException, OSError):
            for container in self.api.containers(filters={"status": "created", "label": "r2e"}, all=True):
                if container["Image"] == image:
                    self.api.remove_container(container, force=True)

    def remove_all(self) -> int:
        """Every image that r2e built on this daemon."""
        tags = [*self._tags(TASK_IMAGES), *self._tags(DEPENDENCY_IMAGES)]
        for tag in tags:
            self._remove(tag)
        return len(tags)

    def _tags(self, name: str) -> list[str]:
        with _daemon():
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


def _tar(files: Mapping[str, bytes], folders: list[str] | None = None) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in folders or []:
            member = tarfile.TarInfo(name)
            member.type, member.mode = tarfile.DIRTYPE, 0o777  # as Harbor leaves them
            tar.addfile(member)
        for name, content in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
