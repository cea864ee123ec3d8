"""Lays a task out as Harbor's files. Equal input gives equal bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as package_files
from typing import Any

import tomli_w

from r2e_assets.core.records import Network, RewardKind, TestConfig, packed
from r2e_assets.core.templating import render
from r2e_assets.git.command import DIFF_FLAGS
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC
from r2e_assets.sandbox.caps import DISK_MB, MEMORY_MB
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.server import INIT_NAME
from r2e_assets.tasks.identity import content_hash, harbor_digest, with_hash
from verifier.main import BULK, SUITE
from verifier.patch import MAX_PATCH_BYTES

AGENT_TIMEOUT_SEC = 1800
GRADING_ALLOWANCE_SEC = 300
COLLECT_TIMEOUT_SEC = 600
CPUS = 2
MODEL_HOSTS = [
    "api.anthropic.com",
    "api.deepseek.com",
    "api.groq.com",
    "api.mistral.ai",
    "api.openai.com",
    "api.together.xyz",
    "api.x.ai",
    "generativelanguage.googleapis.com",
    "openrouter.ai",
]
_LARGE_FILE_BYTES = 1 << 20
_BULKY = {"twins", "twin_marks", "real_ids", "decoys", "deselect", "put_back", "inline"}
_DIFF_MODULES = ("patch.py", "similarity.py", "diff_reward.py", "code_change.py", "judge.py")
_SHARED_MODULES = ("__init__.py", "main.py", "paths.py")


@dataclass(frozen=True)
class Draft:
    """The parts of a task, before they are laid out."""

    environment: Environment
    solution: bytes
    tests: TestConfig | None
    hidden: Mapping[str, bytes]


def task_files(
    draft: Draft, kind: RewardKind, name: str, instruction: str, network: Network, metadata: dict[str, Any]
) -> dict[str, bytes]:
    """Returns the task's files. `metadata` is the [metadata] table. Its content_hash is filled in here."""
    files = {
        "instruction.md": render(__package__, "instruction.md", text=instruction, kind=kind).encode(),
        "solution/solve.sh": render(__package__, "solve.sh").encode(),
        "solution/patch.diff": draft.solution,
        "task.toml": _config(draft, kind, name, instruction, network, metadata),
        **{f"environment/{path}": content for path, content in draft.environment.files.items()},
        **{f"tests/{path}": content for path, content in tests_files(kind, draft.tests, draft.hidden).items()},
    }
    if kind != "binary":
        files["tests/oracle.patch"] = draft.solution
    if kind == "diff":
        files["tests/instruction.md"] = instruction.encode()
    if network == "offline":
        files["environment/docker-compose.yaml"] = render(__package__, "docker-compose.yaml").encode()
    return {**files, "task.toml": with_hash(files["task.toml"], content_hash(files))}


def tests_files(kind: RewardKind, config: TestConfig | None, hidden: Mapping[str, bytes]) -> dict[str, bytes]:
    """Returns the `tests` folder, without the oracle."""
    script = render(__package__, "test.sh", kind=kind, diff_flags=" ".join(DIFF_FLAGS), max_patch_bytes=MAX_PATCH_BYTES)
    files = {"test.sh": script.encode(), **_verifier(_runners(config), bool(config and config.probe))}
    if config:
        files["config.json"] = config.as_json(1, exclude=_BULKY if config.is_seeded else ())
    if config and config.is_seeded:
        files |= {SUITE: config.suite, BULK: packed(config.model_dump(include=_BULKY))}
    # The suffix keeps a hidden .gitignore or conftest.py from acting on the dataset that holds it.
    return {**files, **{f"hidden/{path}.txt": content for path, content in hidden.items()}}


def verifier_version(config: TestConfig | None) -> str:
    return harbor_digest(_verifier(_runners(config)))[7:19]


def _runners(config: TestConfig | None) -> tuple[str, ...]:
    return tuple(filter(None, [config.runner, config.inline_runner])) if config else ()


@cache
def warm_runner_files(runner: str, kind: str) -> dict[str, bytes]:
    """Returns the verifier with its warm runner, or nothing if this runner has none of that kind."""
    files = _verifier((runner,), with_probes=True)
    return files if f"verifier/runners/{runner}_{kind}_probe.py" in files else {}


@cache
def _verifier(runners: tuple[str, ...], with_probes: bool = False) -> dict[str, bytes]:
    """Returns only the modules that this kind of task runs."""
    root = package_files("verifier")
    names = [*_SHARED_MODULES, *_DIFF_MODULES]
    if runners:
        names = [each.name for each in root.iterdir() if each.name.endswith(".py") and each.name not in _DIFF_MODULES]
        parts = [each.name for each in (root / "runners").iterdir() if each.is_file()]
        names += [f"runners/{name}" for name in parts if any(each in name for each in ("__init__", *runners))]
    return {
        f"verifier/{name}": (root / name).read_bytes() for name in sorted(names) if with_probes or "_probe" not in name
    }


def _config(
    draft: Draft, kind: RewardKind, name: str, instruction: str, network: Network, metadata: dict[str, Any]
) -> bytes:
    resources = {"cpus": CPUS, "memory_mb": MEMORY_MB, "storage_mb": DISK_MB}
    environment = {"build_timeout_sec": BUILD_TIMEOUT_SEC, "workdir": "/workspace", **resources}
    agent_policy, verifier_policy = _network_policies(network, kind)
    config: dict[str, Any] = {
        "schema_version": "1.4",
        "task": {"name": name, "description": instruction.partition("\n")[0].lstrip("# ")},
        "metadata": metadata,
        "agent": {"timeout_sec": AGENT_TIMEOUT_SEC, **agent_policy},
        "verifier": {
            "timeout_sec": GRADING_ALLOWANCE_SEC + (draft.tests.timeout_sec if draft.tests else 0),
            "environment_mode": "separate",
            "collect": [{"command": _collect_command(), "timeout_sec": COLLECT_TIMEOUT_SEC}],
            **verifier_policy,
        },
        # Harbor goes back to this policy before it collects the patch, so it may be no wider than the agent's.
        "environment": {**environment, **agent_policy},
    }
    if verifier_policy:
        config["verifier"]["environment"] = {**environment, **verifier_policy}
    if network == "offline":
        config["environment"]["healthcheck"] = {"command": render(__package__, "no-network.sh"), "retries": 1}
    return tomli_w.dumps(config).encode()


def _network_policies(network: Network, kind: RewardKind) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the agent's policy and the verifier's. Neither changes after the start, which few back ends allow."""
    closed = {"network_mode": "no-network"}
    if network == "no-network":
        return closed, closed
    if network == "allowlist":
        # The diff verifier runs none of the agent's code, and must reach its judge.
        verifier = {"network_mode": "public"} if kind == "diff" else closed
        return {"network_mode": "allowlist", "allowed_hosts": MODEL_HOSTS}, verifier
    return {}, {}


@cache
def _collect_command() -> str:
    sizes = {"large_bytes": _LARGE_FILE_BYTES, "new_files_bytes": MAX_PATCH_BYTES // 2}
    return render(__package__, "capture.sh", diff_flags=" ".join(DIFF_FLAGS), init=INIT_NAME, **sizes)
