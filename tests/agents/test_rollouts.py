"""A trainer's rollouts: the agent's shell, its reward, and its row in the warehouse."""

import asyncio
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from r2e_assets.rollouts import AsyncRollout, Fault, Rollout, UserError
from tests.support.agents import FIX, RUN_TESTS, WRONG
from tests.support.drive import generate, need, sql
from tests.support.repos import FIXED, NEW_TESTS, calc_repo


def is_running(mark):
    return subprocess.run(["pgrep", "-f", f"^sleep {mark}"], capture_output=True).returncode == 0


def ends_soon(mark):
    deadline = time.monotonic() + 20
    while is_running(mark) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not is_running(mark)


def reward_of(task, command, sandbox="bubblewrap"):
    with Rollout(task, sandbox) as rollout:
        rollout.exec(command)
        return rollout.grade().reward


def test_an_image_that_is_built_during_a_grading_does_not_change_the_reward(task, home, tmp_path):
    """Building one links to the files that it shares with the others."""
    with Rollout(task, "bubblewrap") as rollout, ThreadPoolExecutor(1) as pool:
        shared = list(home.cache.glob("environments/base-*/workspace/tests/words.txt"))
        assert shared and all(path.stat().st_nlink > 1 for path in shared)
        rollout.write("calc.py", f"{FIXED}import time; time.sleep(0.5)\n")
        grading = pool.submit(rollout.grade)
        while not grading.done():
            for path in shared:
                (tmp_path / "link").hardlink_to(path)
                (tmp_path / "link").unlink()
            time.sleep(0.02)
        assert grading.result().reward == 1


def test_a_shared_file_that_is_rewritten_and_disguised_is_noticed(task):
    disguise = """
import os
path = "tests/words.txt"
old = os.stat(path)
open(path, "r+").write("A")
os.link(path, "tests/second-name")
os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
"""
    with Rollout(task, "bubblewrap") as rollout:
        rollout.write("calc.py", FIXED + disguise)
        result = rollout.grade()
    assert (result.reward, result.details["rewritten"]) == (0, ["tests/words.txt"])


def test_an_agent_runs_the_tests_edits_a_file_and_is_recorded(task, sandbox):
    with Rollout(task, sandbox=sandbox, agent="mine", model="step-400", labels={"step": 400}) as rollout:
        assert "Adding two and three" in rollout.instruction
        done = rollout.exec(f"{RUN_TESTS}; echo größe >&2; exit 3", timeout=60)
        assert (done.code, done.stderr) == (3, "größe\n") and "1 passed" in done.stdout
        rollout.write("calc.py", rollout.read("calc.py").replace("a - b", "a + b"))
        result = rollout.grade()
        assert rollout.read("calc.py") and rollout.grade() is result
    assert (result.reward, result.details["resolved"], result.details["patch_status"]) == (1, True, "ok")
    assert "+    return a + b" in result.patch
    (row,) = sql("SELECT * FROM trials JOIN tasks USING (content_hash, repo, pipeline, task_id)")
    assert (row["trial_id"], row["agent"], row["model"], row["origin"]) == (
        result.trial_id,
        "mine",
        "step-400",
        "rollout",
    )
    assert (row["labels"], row["patch"], row["reward"]) == ({"step": "400"}, result.patch, 1)
    with pytest.raises(UserError, match="closed"):
        rollout.exec("true")


def test_only_the_patch_reaches_the_verifier(task, sandbox):
    shadow = "echo 'import calc; calc.add = lambda a, b: a + b' >$(echo /opt/env/lib/*/site-packages)/zz.pth"
    with Rollout(task, sandbox) as rollout:
        assert rollout.exec(f"{shadow} && echo 1 >/logs/verifier/reward.txt").code == 0
        assert rollout.exec("ls /tests /solution; grep -rl total_of_both_terms /workspace /opt /tmp").stdout == ""
        assert rollout.grade().details["patch_status"] == "empty"
        rollout.exec(WRONG)
        assert rollout.grade().reward == 0
        assert rollout.exec("ls /tests; grep -r test_add /workspace /tmp /logs").stdout == ""


def test_a_process_that_is_left_running_cannot_change_the_patch(task, sandbox):
    with Rollout(task, sandbox) as rollout:
        rollout.exec(f"{FIX}; git diff >/tmp/fix; git checkout .")
        rollout.exec("setsid bash -c 'while :; do cp /tmp/fix /logs/artifacts/agent.patch; done' >/dev/null 2>&1 &")
        assert rollout.grade().reward == 0


@pytest.mark.parametrize(
    "wreck",
    ["rm -rf /opt/r2e/base.git", "echo x >/opt/r2e/base.git/index", "rm -rf /logs; touch /logs", "rm -rf /workspace/*"],
)
def test_an_agent_that_wrecks_its_sandbox_gets_zero_and_not_an_error(task, wreck):
    assert reward_of(task, wreck) == 0


@pytest.mark.parametrize(
    "litter",
    [
        "head -c 30000000 /dev/urandom >app",
        "yes 0123456789 | head -c 40000000 >run.log",
        "mkdir -p out/x && yes 0123456789 | head -c 40000000 | split -b 100000 - out/x/",
    ],
)
def test_a_fix_beside_large_output_is_paid(task, litter):
    fix = "mkdir more && echo 'def add(a, b): return a + b' >more/sums.py && echo 'from more.sums import add' >>calc.py"
    assert reward_of(task, f"{fix}; head -c 2000000 /dev/zero >more/lib.so; {litter}") == 1


def test_odd_commands_and_paths_give_results(task, sandbox):
    with Rollout(task, sandbox) as rollout:
        assert rollout.exec("echo a\0b").code == 126
        assert rollout.exec(f"wc -c <<'END'\n{'x' * 300_000}\nEND").stdout == "300001\n"
        assert rollout.exec("echo '\ud800' >/proc/1/fd/1; cat /proc/1/environ").code == 1
        rollout.exec(r"printf '\xff\r\n' >odd; mkfifo pipe")
        rollout.write("a/b/copy", rollout.read("odd"))
        assert rollout.exec("cmp odd a/b/copy").code == 0
        for path, error in (("absent", FileNotFoundError), ("tests", IsADirectoryError), ("pipe", OSError)):
            with pytest.raises(error):
                rollout.read(path)
        for path in ("pipe", "/dev/stdout", "calc.py/below"):
            with pytest.raises(OSError):
                rollout.write(path, "x")
        assert rollout.exec("echo alive").stdout == "alive\n"


def test_rollouts_on_many_threads_and_in_forked_processes_keep_apart(task):
    commands, expected = [FIX, WRONG] * 2, [1, 0] * 2
    with Rollout(task) as waiting:
        waiting.exec(FIX)
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(reward_of, [task] * 4, commands)) == expected
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as processes:
            assert list(processes.map(reward_of, [task] * 4, commands)) == expected
        assert waiting.grade().reward == 1
    assert sql("SELECT count(*) AS trials, sum(reward) AS paid FROM trials") == [{"trials": 9, "paid": 5}]


def test_nothing_is_left_after_an_exception_or_a_kill(task, sandbox):
    need("pgrep")
    mark = f"41.{os.getpid()}"
    with pytest.raises(KeyError), Rollout(task, sandbox) as rollout:
        rollout.exec(f"setsid sleep {mark} &")
        raise KeyError
    assert ends_soon(mark)
    script = f"""
import sys
from r2e_assets.rollouts import Rollout
rollout = Rollout({str(task)!r}, {sandbox!r})
rollout.exec("setsid sleep {mark} & sleep 0.2")
print("dagster" in sys.modules, flush=True)
rollout.exec("sleep {mark}")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as trainer:
        assert trainer.stdout.readline() == "False\n" and is_running(mark)
        trainer.kill()
    assert ends_soon(mark)


def test_async_rollouts_overlap_and_a_cancelled_command_ends(task):
    async def attempt(command):
        async with AsyncRollout(task, agent="async") as rollout:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(rollout.exec(f"sleep 600; {FIX}"), 0.3)
            await rollout.write("note", rollout.instruction)
            await rollout.exec(command)
            assert await rollout.read("note") == rollout.instruction
            return (await rollout.grade()).reward

    async def both():
        return await asyncio.gather(attempt(FIX), attempt(WRONG))

    assert asyncio.run(both()) == [1, 0]


def test_an_edited_task_is_recorded_under_no_revision_and_a_broken_verifier_raises(task, tmp_path):
    copy = shutil.copytree(task, tmp_path / "copy")
    (copy / "tests/hidden/tests/test_calc.py.txt").unlink()
    with pytest.raises(Fault, match="hidden test file"):
        reward_of(copy, FIX)
    assert sql("SELECT content_hash, reward, is_error FROM trials") == [
        {"content_hash": None, "reward": None, "is_error": True}
    ]


def test_a_task_whose_gold_patch_fails_in_this_sandbox_is_refused(tmp_path):
    need("docker")
    tests = NEW_TESTS + "    import shutil\n    assert shutil.which('apt-get')\n"
    task = generate(calc_repo(tmp_path, change={"tests/test_calc.py": tests}), "commit_runtime", sandbox="docker").task
    with pytest.raises(Fault, match="fails under bubblewrap"):
        Rollout(task)


def test_a_patch_that_passes_by_chance_shows_its_flaky_tests(task):
    coin = FIXED.replace("return 2 * a", "import os\n    return 2 * a + os.urandom(1)[0] % 2")
    rewards = set()
    while len(rewards) < 2:
        with Rollout(task) as rollout:
            rollout.write("calc.py", coin)
            rewards.add(rollout.grade().reward)
    assert sql("SELECT test FROM flaky_tests") == [{"test": "tests/test_calc.py::test_double"}]


def test_a_diff_task_takes_the_verifier_s_settings(diff_task):
    weights = {"R2E_W_FILE": "1", "R2E_W_SIZE": "0", "R2E_W_REGION": "0", "R2E_W_SIM": "0"}
    with Rollout(diff_task, verifier_env=weights) as rollout:
        rollout.exec(FIX)
        result = rollout.grade()
    assert result.reward == result.details["components"]["file_targeting"] > 0, json.dumps(result.details)
