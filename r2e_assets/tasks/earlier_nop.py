"""Lets one run of test.sh on the unchanged workspace serve twice: as evidence for a task, and as its no-op trial.

The lists of graded tests have no say in how the tests run, so the verifier's own function can grade the run again.
"""

import uuid
from collections.abc import Mapping
from pathlib import Path

from r2e_assets.core import cache
from r2e_assets.core.files import digest
from r2e_assets.core.records import TestConfig, Trial
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.tasks.identity import harbor_digest
from verifier.test_reward import graded

_KILLED = -9
_NO_SAY = {"fail_to_pass", "pass_to_pass", "timeout_sec", "test_timeout_sec"}


def remember(sandbox: Sandbox, environment: Environment, tests: Mapping[str, bytes], trial: Trial) -> None:
    """A run that came to a time limit might end otherwise under the task's own."""
    details = trial.details or {}
    if (
        details.get("parse_status") == "ok"
        and details["exit_code"] != _KILLED
        and "timeout" not in trial.tests.values()
    ):
        cache.store(_path(sandbox, environment, tests), trial)


def recall(sandbox: Sandbox, environment: Environment, tests: Mapping[str, bytes]) -> Trial | None:
    trial = cache.load(_path(sandbox, environment, tests), Trial) if "config.json" in tests else None
    if not trial or not trial.details:
        return None
    config, old = TestConfig.model_validate_json(tests["config.json"]), trial.details
    details = old | graded(trial.tests, config.fail_to_pass, config.pass_to_pass, old["runner"], old["exit_code"])
    return trial.replace(id=uuid.uuid4().hex, agent="nop", reward=details["reward"], details=details)


def _path(sandbox: Sandbox, environment: Environment, tests: Mapping[str, bytes]) -> Path:
    settings = TestConfig.model_validate_json(tests["config.json"]).model_dump(exclude=_NO_SAY)
    files = harbor_digest({name: text for name, text in tests.items() if name not in ("config.json", "oracle.patch")})
    key = digest(sandbox.name, sandbox.base_id(environment.recipe), environment.key, files, settings)
    return sandbox.home.cached("runs", f"nop/{key}.gz")
