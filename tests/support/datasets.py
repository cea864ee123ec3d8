"""Small datasets: r2e's own, verified for real, and one as repo2rlenv writes it."""

import hashlib

import pytest
import tomli_w

from tests.support.drive import generate
from tests.support.repos import Repo

STORY = "Totals come out wrong when the list holds negative numbers, and they should be added like all the others."


def code(name, value=1):
    return {f"{name}.py": f"def {name}(values):\n    offset = {value}\n    return sum(values) + offset\n"}


def repo_with_pulls(path, count):
    repo = Repo(path)
    repo.commit("Start", {"README.md": f"{path.name}\n"})
    for number in range(1, count + 1):
        repo.commit(f"Count negative numbers in total {number} (#{number})\n\n{STORY}", code(f"total{number}"))
    return repo


@pytest.fixture(scope="session")
def built(new_home, tmp_path_factory):
    """Folders to copy: `calc` has three tasks, `revised` other revisions of them, and `other` one of its own."""
    root = tmp_path_factory.mktemp("built")
    with new_home():
        calc = repo_with_pulls(root / "src/calc", 3)
        assert len(generate(calc, "pr_diff", out=str(root / "calc")).tasks) == 3
        assert len(generate(calc, "pr_diff", out=str(root / "revised"), network="open").tasks) == 3
        assert generate(repo_with_pulls(root / "src/other", 1), "pr_diff", out=str(root / "other")).task
    return root


def reference_task(pipeline="pr_diff", runnable=True):
    """The files and keys of a repo2rlenv 0.9.4 task."""
    instruction, patch = b"# Issue\n\nSums are wrong.\n", b"diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"
    graded = pipeline != "pr_diff"
    meta = {
        "pipeline": pipeline,
        "repo": "acme/calc",
        "spec_version": "0.2.0",
        "content_hash": "sha256:" + hashlib.sha256(instruction + b"\0" + patch).hexdigest(),
        "reward_kinds": ["test_execution"] * graded + ["diff_similarity"],
        pipeline: {"fail_to_pass": ["test_add"]} if graded else {"diff_format": "unified"},
    }
    config = {"version": "1.0", "task": {"name": "acme/acme__calc-1"}, "metadata": {"repo2env": meta}}
    files = {
        "task.toml": tomli_w.dumps(config).encode(),
        "instruction.md": instruction,
        "solution/patch.diff": patch,
        "solution/solve.sh": b"git apply /solution/patch.diff\n",
    }
    if runnable:
        files |= {"environment/Dockerfile": b"FROM python:3.12-slim\n", "tests/test.sh": b"python verifier.py\n"}
        files |= {"tests/verifier.py": b"print(0)\n"}
        files |= (
            {"tests/f2p.json": b'["test_add"]', "tests/p2p.json": b"[]"} if graded else {"tests/oracle.patch": patch}
        )
    return files
