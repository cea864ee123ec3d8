"""`r2e shell`, and `r2e trial` and `r2e score` with what people really give them."""

import json
import os
import pty
import random
import re
import select
import subprocess
import termios
import textwrap

import pytest

from r2e_assets.core.patch_text import tidied
from r2e_assets.rewards import score
from tests.support.agents import FIX
from tests.support.drive import R2E, cli, image_of, refusal, sql
from tests.support.repos import BUGGY, FIXED, Repo

BOX = ("--sandbox", "bubblewrap")
DAMAGE = {
    "no last newline": lambda patch: patch.rstrip("\n"),
    "indented": lambda patch: textwrap.indent(patch, "    "),
    "trailing spaces": lambda patch: patch.replace("\n", "  \n"),
    "padded by a terminal": lambda patch: "".join(f"{line:120}\n" for line in patch.splitlines()),
    "in a fence": lambda patch: f"Here it is:\n\n```diff\n{patch}```\n",
    "CRLF": lambda patch: patch.replace("\n", "\r\n"),
}


@pytest.fixture
def diff(tmp_path):
    """The fix, and a new file that it needs, as `git diff` prints them with these flags."""
    repo = Repo(tmp_path / "clone")
    repo.commit("Start", {"calc.py": BUGGY})
    fixed = BUGGY.replace("    return a - b", "    from pkg.sums import plus\n    return plus(a, b)")
    repo.commit("Fix", {"calc.py": fixed, "pkg/sums.py": "def plus(a, b):\n    return a + b\n"})
    return lambda *flags: repo.git("diff", *flags, "HEAD~1", "HEAD")


def saved(tmp_path, text, name="given.patch"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def test_a_command_is_the_agent(task):
    done = cli(
        "trial", task, *BOX, "--run", f"head -1 /tmp/instruction.md; {FIX}", "--label", "sed", "--label", "step=4"
    )
    assert json.loads(done.stdout)["reward"] == 1 and "Make the sum" in done.stderr
    assert sql("SELECT agent, labels['step'] AS step FROM trials") == [{"agent": "sed", "step": "4"}]


def test_a_shell_reads_piped_commands(task):
    done = subprocess.run([*R2E, "shell", task, *BOX], input=f"{FIX}\nexit\n", capture_output=True, text=True)
    assert json.loads(done.stdout)["reward"] == 1


def test_a_shell_on_a_terminal_has_job_control_and_grades_on_exit(task, sandbox):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    before = termios.tcgetattr(theirs)

    def answer(keys, expected):
        os.write(ours, keys.encode())
        seen = b""
        while not re.search(expected, seen):
            assert select.select([ours], [], [], 100)[0], seen
            seen += os.read(ours, 4096)

    command = ["timeout", "200", *R2E, "shell", task, "--sandbox", sandbox]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as shell:
        answer("", rb"(?s)graded when you exit.*[$#] $")
        # Python would miss a Ctrl-C that comes just before it starts to read; cat does not.
        answer("stty size; pytest -q; echo $((40 + 2)) | cat - /dev/tty\n", rb"(?s)31 97.*1 passed.*\n42\r")
        answer("\x03", rb"[$#] $")
        answer(f"{FIX}; exit\n", rb"logout")
        assert json.load(shell.stdout)["reward"] == 1
    assert termios.tcgetattr(theirs) == before


@pytest.mark.parametrize("flags", [("--no-prefix",), ("-U0",), ("-U0", "--no-prefix"), ("--color",)])
def test_a_patch_is_paid_however_git_printed_it(task, tmp_path, diff, flags):
    patch = saved(tmp_path, diff(*flags).rstrip("\n"))
    assert json.loads(cli("trial", task, *BOX, "--patch", patch).stdout)["reward"] == 1


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_copied_patch_scores_as_the_clean_one(diff, damage):
    assert score(diff(), DAMAGE[damage](diff())) == score(diff(), diff())


def test_score_reads_colour_and_names_bare_hunk_headers(task, tmp_path, diff):
    oracle = saved(tmp_path, diff(), "oracle.patch")
    assert json.loads(cli("score", oracle, saved(tmp_path, diff("--color"))).stdout)["final_reward"] == 1
    bare = saved(tmp_path, re.sub(r"(?m)^@@.*", "@@", diff()))
    assert "no line numbers" in refusal("score", oracle, bare)
    assert "no line numbers" in score(diff(), bare.read_text())["patch_problem"]
    assert "no line numbers" in refusal("trial", task, *BOX, "--patch", bare)
    assert "not as long" in refusal(
        "trial", task, *BOX, "--patch", saved(tmp_path, diff().rpartition("+    return")[0])
    )
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 0}]


def test_tidying_leaves_every_real_patch_as_it_is(tmp_path):
    generator, repo = random.Random(15), Repo(tmp_path)
    lines = ["", " ", "a  ", "\x1b[31m--- red\x1b[m", "  diff --git a/x b/x", "-- x", "++ y", "@@", "\tb", "c\r"]
    for _ in range(25):
        name = generator.choice(["a.py", "with space.txt", "b/é.md"])
        repo.commit("Change", {name: "\n".join(generator.choices(lines, k=12))})
    for patch in repo.git("log", "-p", "--format=%x00").split("\0")[1:]:
        assert tidied(patch.encode()) == patch.encode()


def test_a_patch_that_does_not_apply_is_told_from_no_patch(task, tmp_path, diff):
    patch = saved(tmp_path, diff().replace("-    return a - b", "-    return b - a"))
    result = json.loads(cli("trial", task, *BOX, "--patch", patch).stdout)
    assert (result["reward"], result["details"]["patch_status"]) == (0, "does_not_apply")
    cli("trial", task, *BOX, "--agent", "nop")
    assert sql("SELECT patch_status FROM trials ORDER BY 1") == [
        {"patch_status": "does_not_apply"},
        {"patch_status": "empty"},
    ]


def test_test_sh_writes_no_reward_for_work_that_never_arrived(task):
    tests = {f"/{path.relative_to(task)}": path.read_bytes() for path in task.glob("tests/**/*") if path.is_file()}
    with image_of(task) as image:
        done, logs = image.run("bash /tests/test.sh", 100, tests)
        assert done.code == 1 and "never arrived" in done.log and not logs
        done, logs = image.run("bash /tests/test.sh", 100, {**tests, "calc.py": FIXED.encode()})
        assert float(logs["/logs/verifier/reward.txt"]) == 1
