"""For mini-swe-agent: `environment_class: r2e_assets.mini_swe_agent.Environment`. See docs/agents.md."""

import platform
import shlex
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel, Field

from r2e_assets.rollouts import Result, Rollout

_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Config(BaseModel):
    """The `environment` table of mini-swe-agent's settings. Keys for its other environments are ignored."""

    task_dir: str
    sandbox: str = "bubblewrap"
    agent: str = "mini-swe-agent"
    model: str | None = None
    labels: dict[str, Any] = Field(default_factory=dict)
    env: dict[str, str] = Field(default_factory=dict)
    timeout: float = 60


class Environment:
    """One rollout. It is graded when the agent submits, or when `grade` is called."""

    def __init__(self, task_dir: object, **settings: Any) -> None:
        self.config = config = Config(task_dir=str(task_dir), **settings)
        self.rollout = Rollout(config.task_dir, config.sandbox, config.agent, config.model, config.labels)
        self.instruction = self.rollout.instruction
        self._result: Result | None = None

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None) -> dict[str, Any]:
        script = f"exec 2>&1; cd -- {shlex.quote(cwd or '.')} || exit\n{action.get('command', '')}"
        done = self.rollout.exec(script, timeout or self.config.timeout, self.config.env)
        if done.code == 0 and done.stdout.lstrip().partition("\n")[0].strip() == _SUBMIT:
            result = self.grade()
            extra = {"exit_status": "Submitted", "submission": result.patch, "reward": result.reward}
            raise Submitted({"role": "exit", "content": result.patch, "extra": extra})
        return {"output": done.stdout, "returncode": done.code, "exception_info": done.stderr.strip()}

    def grade(self) -> Result:
        self._result = self.rollout.grade()
        return self._result

    def cleanup(self) -> None:
        self.rollout.close()

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        system = platform.uname()._asdict() | {"node": "localhost"}
        return {**system, "cwd": "/workspace", "timeout": self.config.timeout, "instruction": self.instruction, **more}

    def serialize(self) -> dict[str, Any]:
        config = {"environment": self.config.model_dump(mode="json"), "environment_type": f"{__name__}.Environment"}
        return {"info": {"config": config, "reward": self._result.reward if self._result else None}}
