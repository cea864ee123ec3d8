"""Real Harbor and real agents, on Docker and on our own environment."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from r2e_assets.warehouse.ingest import ingest
from tests.support.agents import FIX, RUN_TESTS, bash_call, chat_model, mini_variables, terminus_turn
from tests.support.drive import (
    OUR_ENV,
    generate,
    harbor,
    harbor_python,
    harbor_results,
    need,
    need_beside_harbor,
    shell,
    sql,
)
from tests.support.loopback import serving
from tests.support.repos import calc_repo
from tests.warehouse.test_marts import harbor_trial

ROOT = Path(__file__).parents[2]
SCRIPT = "tests.support.script_agent:Script"


def commands(*texts):
    return {"PYTHONPATH": str(ROOT), "R2E_TEST_COMMANDS": json.dumps(texts)}


def in_harbor_s_python(script, *arguments):
    done = subprocess.run([harbor_python(), "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("env", ["docker", OUR_ENV])
def test_terminus_runs_the_tests_edits_a_file_and_is_paid(task, tmp_path, home, env):
    need("tmux")
    turns = [terminus_turn(f"{RUN_TESTS}; {FIX}"), *[terminus_turn("sleep 1")] * 4, terminus_turn(is_last=True)]
    with chat_model(turns) as model:
        flags = ["-m", "openai/scripted", "--ak", f"api_base={model.url}/v1"]
        rewards = harbor(task, "terminus-2", tmp_path, *flags, env=env, variables={"OPENAI_API_KEY": "none"})
    assert rewards == {task.name: 1}
    assert b"1 passed" in model.requests[-1].body
    ingest(home, tmp_path, {"step": "7"})
    (row,) = sql("SELECT agent, sandbox, labels, patch FROM trials")
    assert (row["agent"], row["sandbox"], row["labels"]) == ("terminus-2", env, {"step": "7"})
    assert "+    return a + b" in row["patch"]


@pytest.mark.parametrize("env", ["docker", OUR_ENV])
def test_a_process_that_outlives_the_agent_cannot_change_the_patch(task, tmp_path, env):
    late = "while :; do cp /tmp/fix /logs/artifacts/agent.patch; done"
    variables = commands(
        f"{FIX}; git diff >/tmp/fix; git checkout .; pkill sleep", f"setsid bash -c '{late}' >/dev/null 2>&1 &"
    )
    assert harbor(task, SCRIPT, tmp_path, env=env, variables=variables) == {task.name: 0}


def test_an_agent_that_runs_out_of_time_is_graded_on_what_it_did(task, tmp_path):
    flags = ["--agent-timeout-multiplier", 0.002]
    (result,) = harbor_results(task, SCRIPT, tmp_path, *flags, env=OUR_ENV, variables=commands(FIX, "sleep 600"))
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 1}


def test_only_the_diff_verifier_has_the_network_in_our_environment(diff_task, tmp_path):
    with (
        chat_model([{"content": '{"score": 1, "reasoning": "right"}'}]) as judge,
        serving(lambda _: (200, b"")) as host,
    ):
        call_out = f"printf 'GET / HTTP/1.0\\n\\n' >/dev/tcp/127.0.0.1/{host.url.rpartition(':')[2]}"
        flags = ["--ve", f"R2E_JUDGE_ENDPOINT={judge.url}/v1", "--ve", "R2E_JUDGE_MODEL=scripted"]
        rewards = harbor(diff_task, SCRIPT, tmp_path, *flags, env=OUR_ENV, variables=commands(call_out, FIX))
    assert rewards[diff_task.name] > 0.5 and len(judge.requests) == 1 and not host.requests


def test_mini_swe_agent_runs_the_tests_edits_a_file_and_is_paid(task, tmp_path):
    need_beside_harbor("minisweagent", "r2e_assets")
    calls = [RUN_TESTS, FIX, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    with chat_model(map(bash_call, calls)) as model:
        command = [harbor_python().with_name("mini"), "-y", "--exit-immediately", "-m", "openai/scripted", "-t", "Fix."]
        command += ["--environment-class", "r2e_assets.mini_swe_agent.Environment", "-o", tmp_path / "run.json"]
        command += ["-c", "mini.yaml", "-c", f"environment.task_dir={task}", "-c", "model.context_window=99999"]
        done = subprocess.run(command, env=mini_variables(model, tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert b"1 passed" in model.requests[1].body
    assert json.loads((tmp_path / "run.json").read_text())["info"]["reward"] == 1
    assert sql("SELECT agent, reward FROM trials") == [{"agent": "mini-swe-agent", "reward": 1}]


def test_the_image_suits_agents(task, sandbox):
    script = "bash -lc 'pytest --version; tmux -V'; env | grep ^UV_"
    assert [line.split()[0] for line in shell(task, script, sandbox).splitlines()] == ["pytest", "tmux"]


def test_the_parsers_of_e2b_and_modal_take_the_dockerfile(task):
    need_beside_harbor("e2b", "modal")
    script = """
import json, sys
from e2b import Template
from modal._utils.docker_utils import extract_copy_command_patterns
folder = sys.argv[1]
template = Template(file_context_path=folder).from_dockerfile(f"{folder}/Dockerfile")
steps = json.loads(Template.to_json(template))["steps"]
copied = extract_copy_command_patterns(open(f"{folder}/Dockerfile").read().splitlines())
print(json.dumps([sorted(step["args"][0] for step in steps if step["type"] == "COPY"), sorted(copied)]))
"""
    by_e2b, by_modal = json.loads(in_harbor_s_python(script, task / "environment"))  # E2B prints what it leaves out
    assert by_e2b == by_modal == ["base*.pack", "deps", "init.sh", "setup.sh"]


@pytest.mark.parametrize("network", ["allowlist", "no-network"])
@pytest.mark.parametrize("pipeline", ["commit_runtime", "pr_diff"])
def test_no_phase_is_wider_than_the_agent_s_and_none_needs_a_switch(tmp_path, pipeline, network):
    task = generate(calc_repo(tmp_path), pipeline, network=network).task
    script = """
import sys
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.trial.network_policy import resolve_trial_network_plan
config = Task(sys.argv[1]).config
job = AgentConfig(), EnvironmentConfig(), VerifierConfig()
plan = resolve_trial_network_plan(config, *job, None, verifier_mode="separate")
assert plan.agent_env_baseline == plan.agent_phase and plan.verifier_env_baseline == plan.verifier_phase
print(plan.agent_phase.network_mode.value, plan.verifier_phase.network_mode.value)
print(*{(each.cpus, each.memory_mb, each.storage_mb) for each in (config.environment, config.verifier.environment)})
"""
    verifier = "public" if (pipeline, network) == ("pr_diff", "allowlist") else "no-network"
    assert in_harbor_s_python(script, task) == f"{network} {verifier}\n(2, 6144, 10240)\n"


@pytest.mark.parametrize(("devices", "code"), [("lo", 0), ("lo tunl0 sit0", 0), ("lo eth0", 1), ("", 1)])
def test_an_offline_task_refuses_a_container_that_has_a_network(task, tmp_path, devices, code):
    check = tomllib.loads((task / "task.toml").read_text())["environment"]["healthcheck"]["command"]
    header = Path("/proc/net/dev").read_text().splitlines()[:2]
    (tmp_path / "dev").write_text("\n".join([*header, *(f"{name:>6}: 0 0" for name in devices.split())]))
    assert subprocess.run(["sh", "-c", check.replace("/proc/net/dev", str(tmp_path / "dev"))]).returncode == code


@pytest.mark.parametrize("status", ["failed", "ok"])
def test_a_trial_whose_patch_was_lost_is_ingested_as_an_error(task, tmp_path, home, status):
    harbor_trial(tmp_path / "job", shutil.copytree(task, tmp_path / "task"), 0)
    (trial,) = (path.parent for path in tmp_path.glob("job/*/result.json"))
    (trial / "artifacts").mkdir()
    (trial / "artifacts/manifest.json").write_text(json.dumps([{"source": "/logs/artifacts", "status": status}]))
    ingest(home, tmp_path / "job")
    assert sql("SELECT reward, error FROM trials") == [
        {"reward": None, "error": "the agent's work never reached the verifier"}
    ]
