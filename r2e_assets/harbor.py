"""A Harbor environment that needs no Docker: `harbor run --env r2e_assets.harbor:Sandbox`. See docs/agents.md."""

import shlex
import uuid
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.environments import tar_transfer
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.models.task.config import NetworkMode, NetworkPolicy
from harbor.models.trial.paths import EnvironmentPaths

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.rollouts.ready import ReadyTask, ready_task, shared_sandbox
from r2e_assets.rollouts.rollout import run_command
from r2e_assets.rollouts.worker import Worker
from r2e_assets.sandbox.session import Session

_SANDBOX = "bubblewrap"
_NO_TIMEOUT_SEC = 7 * 24 * 3600  # Harbor cancels a phase that runs out of time
_TRANSFER_SEC = 300


class Sandbox(BaseEnvironment):
    """Runs r2e's tasks under bubblewrap. An agent's commands have no network, whatever the task's policy allows."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._worker = Worker()
        self._opened: Session | None = None
        self._has_network = False
        super().__init__(*args, **kwargs)

    @staticmethod
    def type() -> str:
        return "r2e"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True, dynamic_network_policy=True)

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        """The session's caps are fixed, so no limit that a job asks for is enforced."""
        return EnvironmentResourceCapabilities()

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        try:
            shared_sandbox(_SANDBOX)
        except UserError as error:
            raise SystemExit(f"r2e: {error}") from None

    def validate_network_policy_support(self, network_policy: NetworkPolicy | None = None) -> None:
        """To have no network keeps within every policy."""

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        if self._has_network and network_policy.network_mode != NetworkMode.PUBLIC:
            raise ValueError("r2e cannot take the network from a verifier that started with it")

    def _validate_definition(self) -> None:
        if not (self.environment_dir / "recipe.json").is_file():
            raise FileNotFoundError(f"{self.environment_dir.parent} was not built by r2e: run it with `--env docker`")
        if self._host_mounts:
            raise ValueError("r2e's sandbox mounts no folder of the host")

    async def start(self, force_build: bool) -> None:
        await self._worker.call(self._open)
        await self.ensure_dirs(self._mount_targets())

    async def stop(self, delete: bool) -> None:
        await self._worker.finish(self._close)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """Every command runs as the sandbox's one user, who may write anywhere but in /usr and /etc."""
        script = f"cd -- {shlex.quote(cwd)} || exit\n{command}" if cwd else command
        run = partial(run_command, self._session, script, timeout_sec or _NO_TIMEOUT_SEC, self._merge_env(env))
        done = await self._worker.call_cancellable(run)
        if done.stopped == "time":
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")  # as Harbor's own back ends do
        if command == "tmux -V" and done.code:
            raise UserError("this agent needs tmux, which comes from this machine: `sudo apt-get install tmux`")
        if show := self._output_callback():
            await show(done.stdout, "stdout")
            await show(done.stderr, "stderr")
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._worker.call(partial(self._upload_file, Path(source_path), target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._worker.call(partial(self._upload_dir, Path(source_dir), target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        content = await self._worker.call(partial(self._session.read, source_path))
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        Path(target_path).write_bytes(content)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._worker.call(partial(self._download_dir, source_dir, Path(target_dir)))

    @property
    def _session(self) -> Session:
        if not self._opened:
            raise RuntimeError("the environment is not running")
        return self._opened

    def _open(self) -> None:
        ready = ready_task(self.environment_dir.parent, _SANDBOX)
        self._has_network = self._may_reach_a_judge(ready)
        self._opened = ready.image.open(network=self._has_network)

    def _close(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened = None

    def _may_reach_a_judge(self, ready: ReadyTask) -> bool:
        """Only the diff verifier, which runs none of the agent's code, has the network."""
        is_verifier = self._mount_targets() == [str(EnvironmentPaths.verifier_dir)]
        policies = (self.network_policy, *self._phase_network_policies)
        is_public = all(policy.network_mode == NetworkMode.PUBLIC for policy in policies)
        return (
            is_verifier and is_public and "config.json" not in ready.tests and ready.task.meta["network"] != "offline"
        )

    def _upload_file(self, source: Path, target: str) -> None:
        self._session.put({target: source.read_bytes()})
        if source.stat().st_mode & 0o100:
            self._must_run("chmod", "+x", "--", target)

    def _upload_dir(self, source: Path, target: str) -> None:
        archive = f"/tmp/.{uuid.uuid4().hex}.tar"
        packed = tar_transfer.pack_dir_to_bytes(source, include_root=False)
        self._session.put({archive: packed.getvalue()})
        self._must_run("sh", "-c", 'mkdir -p "$2" && tar -xf "$1" -C "$2" && rm "$1"', "-", archive, target)

    def _download_dir(self, source: str, target: Path) -> None:
        """Takes plain files only. Their names come from the sandbox, so none may lead out of the target."""
        target.mkdir(parents=True, exist_ok=True)
        for name, content in self._session.get(source).items():
            path = target / PurePosixPath(name).relative_to(source)
            if not path.resolve().is_relative_to(target.resolve()):
                raise Fault(f"{name} would be written outside {target}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def _must_run(self, *words: str) -> None:
        done = self._session.exec(shlex.join(words), _TRANSFER_SEC)
        if done.code:
            raise Fault(f"a file could not be put in the sandbox: {done.log}")
