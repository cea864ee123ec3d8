"""The wheel works outside the checkout, for a user who is not root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import requests
from uv import find_uv_bin

from tests.support.servers import free_port, running, wait_for

ROOT = Path(__file__).parents[2]


def test_demo_and_ui_from_the_wheel():
    user = {"user": 4321, "group": 4321, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o777)
        uv = partial(subprocess.run, cwd=folder, check=True)
        uv([find_uv_bin(), "build", "-q", "--wheel", "-o", ".", ROOT])
        python = Path(sys.base_prefix).resolve()
        if user and python.is_relative_to(Path.home()):  # other users cannot enter root's home
            python = shutil.copytree(python, Path(folder, "python"), symlinks=True)
        uv([find_uv_bin(), "venv", "-q", "-p", python / "bin/python3", "env"])
        (wheel,) = Path(folder).glob("*.whl")
        uv([find_uv_bin(), "pip", "install", "-q", "-p", "env", "-c", ROOT / "constraints.txt", wheel])
        env = {"PATH": os.defpath, "HOME": folder, "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        as_user = {"cwd": folder, "env": env, **user}
        assert json.loads(subprocess.check_output(["env/bin/r2e", "demo", "--json"], **as_user))["verified"] == 10
        port = free_port()
        in_background = ["env", "--ignore-signal=INT"]
        with running(*in_background, "env/bin/r2e", "ui", "--port", port, port=port, **as_user) as ui:
            query = {"query": "{assetNodes {assetKey {path}}}"}
            nodes = wait_for(
                lambda: requests.post(f"http://127.0.0.1:{port}/graphql", json=query).json()["data"]["assetNodes"]
            )
            ui.terminate()
            ui.wait(60)
    assert {"raw_prs", "resolution_rates"} <= {node["assetKey"]["path"][0] for node in nodes}
