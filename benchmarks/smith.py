"""Runs SWE-smith's procedural generation and validation, unmodified, on a local clone of a Python repository.

    VENV/bin/python smith.py REPO CANDIDATES     VENV holds swesmith[generate] 0.0.9 and swebench 4.1.0

It needs Docker, and writes to the current folder. Its last line is JSON: the seconds, and how many broke a test.
"""

import json
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from swesmith.bug_gen import collect_patches
from swesmith.bug_gen.procedural import generate
from swesmith.harness import valid
from swesmith.profiles import registry
from swesmith.profiles.python import PythonProfile

REPO, CANDIDATES = sys.argv[1], int(sys.argv[2])
WORKERS = 6  # it waits for each container to stop, so it needs more of them than there are cores
DOCKERFILE = b"""FROM python:3.12-slim
RUN command -v git || (apt-get update -qq && apt-get install -y -qq git)
COPY . /testbed
RUN git config --global --add safe.directory /testbed && pip install -q -e /testbed pytest
"""


@dataclass
class Local(PythonProfile):
    """It asks GitHub nothing, and its image has no conda."""

    owner: str = "local"
    repo: str = "project"
    commit: str = "0" * 40
    test_cmd: str = "pytest --disable-warnings --color=no --tb=no --verbose"

    def _is_repo_private(self) -> bool:
        return False

    def clone(self, dest: str | None = None) -> tuple[str, bool]:
        if is_new := not Path(self.repo_name).exists():
            subprocess.run(["git", "clone", "-q", REPO, self.repo_name], check=True)
        return self.repo_name, is_new


def seconds_to_validate(patches: list[dict[str, str]]) -> float:
    Path("patches.json").write_text(json.dumps(patches))
    start = time.perf_counter()
    valid.main("patches.json", WORKERS)
    return time.perf_counter() - start


registry.register_profile(Local)
name, image = Local().repo_name, Local().image_name
subprocess.run(["docker", "build", "-q", "--network=host", "-t", image, "-f-", REPO], input=DOCKERFILE, check=True)
started = time.perf_counter()
generate.main(name, max_bugs=CANDIDATES, seed=0)
generating = time.perf_counter() - started
collect_patches.main(f"logs/bug_gen/{name}")
made = json.loads(Path(f"logs/bug_gen/{name}_all_patches.json").read_text())
warm_up, *drawn = random.Random(0).sample(made, CANDIDATES + 1)
seconds_to_validate([warm_up])  # this also runs the unbroken tree
seconds = seconds_to_validate(drawn) + generating * CANDIDATES / len(made)
reports = (Path("logs/run_validation", name, each["instance_id"], "report.json") for each in drawn)
verified = sum(bool(json.loads(path.read_text()).get("FAIL_TO_PASS")) for path in reports)
subprocess.run(["docker", "rmi", image], capture_output=True)
print(json.dumps({"seconds": seconds, "verified": verified}))
