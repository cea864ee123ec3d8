"""One partition's work, shared between runs."""

import subprocess
import sys

import dagster as dg

from r2e_assets.defs import jobs
from r2e_assets.defs.launch import Launcher
from tests.support.drive import sql
from tests.support.repos import many_prs

COUNT = 12
MAIN_RUN = """
import sys
from r2e_assets.core.records import Settings
from r2e_assets.defs.launch import Launcher
from r2e_assets.stages.partition import Listener
from r2e_assets.storage import open_home

class Pausing(Listener):
    def progress(self, step, done, total):
        if (step, done) == ("verifying", 0):
            print("waiting", flush=True)
            sys.stdin.readline()

settings = Settings(sandbox="bubblewrap", network="offline", workers=3, jobs=1)
Launcher(open_home()).generate(sys.argv[1], "pr_diff", settings, Pausing())
"""


def test_the_sensor_starts_helpers_and_no_task_is_judged_twice(tmp_path, home):
    repo, instance = many_prs(tmp_path, COUNT), Launcher(home).instance

    def requests():
        return jobs.helpers.evaluate_tick(dg.build_sensor_context(instance_ref=instance.get_ref())).run_requests

    command = [sys.executable, "-c", MAIN_RUN, str(repo)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as main:
        assert main.stdout.readline() == "waiting\n"
        first, second = requests()
        assert first.run_key != second.run_key
        main.stdin.close()
        assert jobs.help_generate.execute_in_process(first.run_config).success
    assert (main.returncode, requests()) == (0, [])
    assert sql("SELECT count(*) AS n FROM published_tasks") == [{"n": COUNT}]
    trials = sql("SELECT run_id = '' AS by_helper, count(*) AS n FROM trials WHERE agent = 'oracle' GROUP BY ALL")
    assert sum(row["n"] for row in trials) == COUNT
    assert any(row["by_helper"] for row in trials)
