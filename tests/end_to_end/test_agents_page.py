"""Every example in docs/agents.md runs, in order, on the demo's tasks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import bash_call, chat_model, mini_variables
from tests.support.drive import harbor_python, need_beside_harbor, sql

PAGE = Path(__file__).parents[2] / "docs/agents.md"
EXAMPLES = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", PAGE.read_text())
pytestmark = pytest.mark.xdist_group("demo")


def test_the_examples_run(demo, tmp_path, monkeypatch):
    need_beside_harbor("r2e_assets", "minisweagent")
    (tmp_path / ".r2e").mkdir()
    (tmp_path / ".r2e/demo").symlink_to(demo[1]["out"])
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    with chat_model([bash_call("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]) as model:
        env = {**mini_variables(model, tmp_path), "MSWEA_MODEL_NAME": "openai/gpt-4o"}
        for language, text in EXAMPLES:
            python = harbor_python() if "minisweagent" in text else sys.executable
            command = [python, "-c", text] if language == "python" else ["bash", "-ec", text]
            done = subprocess.run(command, cwd=tmp_path, env=env, input="", capture_output=True, text=True)
            assert done.returncode == 0, text + done.stdout + done.stderr
    assert "step-400" in done.stdout
    assert [tuple(row.values()) for row in sql("SELECT agent, sum(reward) FROM trials GROUP BY 1 ORDER BY 1")] == [
        ("mini-swe-agent", 0),
        ("my-agent", 1),
        ("my-script", 0),
        ("oracle", 1),
        ("shell", 0),
    ]
