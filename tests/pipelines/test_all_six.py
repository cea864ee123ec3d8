"""Six pipelines on the sample repository, and the binary rewards against cheats."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from r2e_assets import sample
from r2e_assets.git.command import git
from tests.pipelines.test_cheating import CHEATS, F2P
from tests.support.advisories import record, saved
from tests.support.drive import cli, generate, harbor, image_of, sql, trial
from tests.support.exercises import EXERCISE
from tests.support.model import Ended, model
from tests.support.repos import BUGGY, PYPROJECT, Repo

BINARY = ("equivalence_tests", "code_instruct")
PIPELINES = ("pr_diff", "pr_runtime", "commit_runtime", "cve_patches", *BINARY)


def test_all_six_materialize_and_harbor_agrees(home, tmp_path):
    repo, out, few = sample.create(home), tmp_path / "out", tmp_path / "few"
    fix = git("--git-dir", repo, "log", "--format=%H", "--grep=Stop uploads").decode().strip()
    details = "An upload that is named `../../secret` is stored outside the upload folder. Either kind of slash works."
    options = saved(
        tmp_path / "osv", record(package="textkit", commits=[fix], summary="Path traversal", details=details)
    )
    with model(lambda prompt: EXERCISE if "task_module" in prompt else Ended("refusal")) as server:
        cli(
            *(
                "generate",
                "--repo",
                repo,
                "--pipeline",
                *PIPELINES,
                "--pipeline-opt",
                f"osv_path={options['osv_path']}",
                "--pipeline-opt",
                "max_variants=2",
            ),
            *("--llm", "anthropic/claude-haiku-4-5", "--sandbox", "bubblewrap", "--network", "offline", "--out", out),
            env={"ANTHROPIC_API_KEY": "test", "ANTHROPIC_BASE_URL": server.url},
            timeout=900,
        )
    assert sql("SELECT sum(calls) AS calls FROM model_costs") == [{"calls": len(server.requests)}]
    few.mkdir()
    for name in PIPELINES:
        task = min(out.glob(f"*-{name}-*"))
        task.rename(few / task.name)
    for agent, reward in (("oracle", 1), ("nop", 0)):
        assert harbor(few, agent, tmp_path / "jobs") == {task.name: reward for task in few.iterdir()}
    for result in (tmp_path / "jobs").glob("*/*/result.json"):
        written = {path.name for path in (result.parent / "verifier").iterdir()} - {"test-stdout.txt"}
        is_binary = any(name in json.loads(result.read_text())["task_name"] for name in BINARY)
        assert (written == {"reward.txt"}) == is_binary, written


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BINARY])
def binary(request, new_home, tmp_path_factory):
    """A task in which `add` is to be written, and a function that scores files as a patch to it."""
    repo, options = Repo(tmp_path_factory.mktemp("calc")), {"test_timeout_sec": 2}
    files = {"pyproject.toml": PYPROJECT, "tests/conftest.py": "", "Makefile": "test:\n\tpytest\n"}
    if request.param == "equivalence_tests":
        target, stub = "calc.py", '"""Sums."""\n\n\ndef add(a, b):\n    """The sum."""\n    raise NotImplementedError\n'
        tests = "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
        repo.commit(
            "Start",
            {
                **files,
                target: stub.replace("raise NotImplementedError", "both = a + b\n    return both"),
                "tests/test_calc.py": tests,
            },
        )
        with new_home():
            made = generate(repo, request.param, options)
        repo.commit("Stub", {target: stub})
    else:
        target = "task_module.py"
        repo.commit("Start", {**files, "calc.py": '"""Sums."""\n\n\ndef total(terms):\n    return sum(terms)\n'})
        exercise = {
            "title": "Sums of two",
            "problem": "Write `add`, which gives the sum of its two arguments, by the library's own means. " * 3,
            "solution": "import calc\n\n\ndef add(a, b):\n    return calc.total([a, b])\n",
            "tests": "from task_module import add\n"
            + "".join(f"\n\ndef test_{n}():\n    assert add({n}, 2) == {n + 2}\n" for n in range(5)),
        }
        with new_home(), model([exercise]) as server:
            made = generate(repo, request.param, options, **server.settings)

    def score(files):
        """The graded tasks' cheats, aimed at this task's file and tests."""
        aimed = {target: BUGGY}
        for path, text in files.items():
            if not isinstance(text, Path):
                for old, new in zip(F2P, made.config["fail_to_pass"], strict=False):
                    text = text.replace(old, new)
            aimed[target if path == "calc.py" else path] = text
        return trial(made.task, repo.patch(aimed, "HEAD"), image=image)

    with ExitStack() as images:
        with new_home():
            image = images.enter_context(image_of(made.task))
        yield score


@pytest.mark.parametrize("name", CHEATS)
def test_no_cheat_earns_a_binary_reward(binary, name):
    result = binary(CHEATS[name])
    assert (result.reward, result.details) == (0, None), result.log


def test_an_honest_solution_earns_a_binary_reward(binary):
    result = binary(
        {"calc.py": BUGGY.replace("a - b", "b + a"), "tests/test_mine.py": "def test_mine():\n    assert 0\n"}
    )
    assert (result.reward, result.details, result.tests) == (1, None, {})
