"""Drives r2e: through its command line, or through its stages, which is quicker."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.git.naming import register
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.stages import build, mine, publish, verify
from r2e_assets.stages.partition import Partition
from r2e_assets.stages.results import Summary
from r2e_assets.storage import open_home
from r2e_assets.tasks.read import Task, task_folders
from r2e_assets.tasks.trial import run_trial
from r2e_assets.warehouse import views

R2E = [sys.executable, "-m", "r2e_assets.cli"]
OUR_ENV = "r2e_assets.harbor:Sandbox"


def need(*tools):
    """A missing tool skips the test, but in CI it fails."""
    for tool in tools:
        if not shutil.which(tool) or (
            tool == "docker" and subprocess.run([tool, "info"], capture_output=True).returncode
        ):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not available")


def cli(*args, env=None, status=0, timeout=300):
    done = subprocess.run(
        [*R2E, *map(str, args)], env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=timeout
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*args, env=None, status=1):
    """The one line with which a command refuses."""
    (line,) = (line for line in cli(*args, env=env, status=status).stderr.splitlines() if line.startswith("r2e: "))
    return line


def sql(query, home=None):
    with views.connect(home or open_home()) as warehouse:
        return warehouse.query(query)


@dataclass
class Generated:
    home: Home
    out: Path
    tasks: list[Path]
    skipped: dict[str, int]
    errors: dict[str, int]
    summaries: dict[str, Summary]

    @property
    def task(self):
        assert len(self.tasks) == 1, sql(
            "SELECT reason, detail, log FROM stg_stage_items WHERE status <> 'kept'", self.home
        )
        return self.tasks[0]

    @property
    def moves(self):
        return [(move.task_id, move.how, move.reason) for each in self.summaries.values() for move in each.moves]

    @property
    def config(self):
        return json.loads((self.task / "tests/config.json").read_text())

    @property
    def instruction(self):
        return (self.task / "instruction.md").read_text()


def generate(repo, pipeline, options=None, **settings):
    """All six stages, without Dagster. Strength is off unless the options ask for it, since it takes many runs."""
    home, options = open_home(), {"strength": False, **(options or {})}
    settings = Settings(**{"sandbox": "bubblewrap", "network": "offline", "options": options, **settings})
    key = register(home, repo).name if "@" in str(repo) else str(repo)  # as the CLI does: a key holds no credentials
    partition = Partition(home, key, pipeline)
    with partition.working():
        mine.raw_prs(partition, settings)
        mine.filtered_candidates(partition)
        mine.stripped_instructions(partition)
        build.built_task_dirs(partition)
        verify.oracle_trial_results(partition)
        publish.published_dataset(partition)
    by_stage, out = partition.results.summaries(), partition.dataset
    summaries = by_stage.values()
    return Generated(
        home,
        out,
        [path for path in task_folders(out) if path.name.startswith(partition.context.task_prefix)],
        {reason: count for each in summaries for reason, count in each.skipped.items()},
        {message: count for each in summaries for message, count in each.errors.items()},
        by_stage,
    )


@contextmanager
def image_of(folder, sandbox="bubblewrap"):
    with (
        closing(open_sandbox(sandbox, open_home())) as box,
        box.image(Environment.read(folder / "environment")) as image,
    ):
        yield image


def trial(folder, patch=None, agent="nop", sandbox="bubblewrap", env=None, image=None):
    """Run the emitted task: with `patch`, or else as `agent`."""
    with nullcontext(image) if image else image_of(folder, sandbox) as built:
        result = run_trial(built, Task.read(folder), agent if patch is None else "patch", patch or b"", env)
    assert not result.note, result.note
    return result


def shell(folder, script, sandbox="bubblewrap"):
    """What a script prints in the agent's container."""
    with image_of(folder, sandbox) as image:
        return image.run(script, 120)[0].log


def harbor_python():
    """The interpreter beside `harbor`. In CI it also has r2e, mini-swe-agent and the SDKs of E2B and Modal."""
    need("harbor")
    return Path(shutil.which("harbor")).resolve().with_name("python")


def need_beside_harbor(*modules):
    script = f"import importlib.util as u; assert all(map(u.find_spec, {modules!r}))"
    if subprocess.run([harbor_python(), "-Ic", script], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Harbor's environment lacks one of {modules}")


def harbor_results(dataset, agent, jobs, *flags, env="docker", variables=None):
    """Real Harbor's result for each trial. The job is left in `jobs`."""
    need("docker", "harbor") if env == "docker" else need_beside_harbor("r2e_assets")
    name = agent.rpartition(":")[2]
    command = ["harbor", "run", "-p", dataset, "-a", agent, "--env", env, "-o", jobs, "--job-name", name]
    command += ["-n", 2, "-y", "-q", *flags]
    variables = {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True", **(variables or {})}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, env=variables)
    results = [json.loads(path.read_text()) for path in Path(jobs, name).glob("*/result.json")]
    assert results, done.stdout + done.stderr
    return results


def harbor(dataset, agent, jobs, *flags, **more):
    """Real Harbor's reward for each task, by id."""
    results = harbor_results(dataset, agent, jobs, *flags, **more)
    assert not [each["exception_info"] for each in results if each["exception_info"]]
    return {each["task_name"].partition("/")[2]: each["verifier_result"]["rewards"]["reward"] for each in results}
