"""What five plain pytest runs of each stored task's test files cost on this machine, for comparison."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from r2e_assets.core.files import read_files
from r2e_assets.core.work import job_count
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.storage import open_home
from r2e_assets.tasks.read import task_folders

_SCRIPT = """
bash /solution/solve.sh || exit
(cd /tests/hidden && find . -type f -exec bash -c 'install -D "$0" "/workspace/${{0%.txt}}"' {{}} ';')
TIMEFORMAT=%R
time for _ in 1 2 3 4 5; do python -m pytest -q {targets} &>/dev/null; done
"""


def seconds_for_each_task() -> float:
    """Wall time with every core in use. Only pytest is timed, and it keeps its bytecode between the runs."""
    home, jobs = open_home(), job_count(0)
    sandbox = open_sandbox("bubblewrap", home)

    def five_runs(task: Path) -> float:
        script = _SCRIPT.format(targets=shlex.join(json.loads((task / "tests/config.json").read_bytes())["targets"]))
        files = {
            f"/{name}": data for name, data in read_files(task).items() if name.startswith(("tests/", "solution/"))
        }
        with sandbox.image(Environment.read(task / "environment")) as image:
            return float(image.run(script, 3000, files)[0].log.split()[-1])

    with ThreadPoolExecutor(jobs) as pool:
        times = list(pool.map(five_runs, task_folders(home.dataset)))
    return sum(times) / len(times) / jobs
