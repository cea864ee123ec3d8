"""Builds real git repositories."""

import os
import subprocess
from pathlib import Path

PYPROJECT = """\
[project]
name = "calc"
version = "1.0"

[build-system]
requires = ["flit_core>=3.9,<4"]
build-backend = "flit_core.buildapi"
"""
BUGGY = '"""Sums."""\n\n\ndef add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n'
FIXED = BUGGY.replace("return a - b", "total_of_both_terms = a + b\n    return total_of_both_terms")
OLD_TESTS = "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n"
NEW_TESTS = OLD_TESTS + "\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n    assert calc.add(4, 4) == 8\n"
MESSAGE = "Make the sum of two numbers right (#7)\n\nAdding two and three gives minus one, and it should give five."


class Repo:
    """Each commit is an hour after the last, from 15 June 2025."""

    def __init__(self, path, branch="main"):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.clock = 1_750_000_000
        self.git("init", "-q", f"--initial-branch={branch}")

    def __str__(self):
        return str(self.path)

    def git(self, *args):
        self.clock += 3600 * (args[0] in ("commit", "merge", "cherry-pick", "rebase"))
        who = {"NAME": "sample", "EMAIL": "sample@corp.test", "DATE": f"{self.clock} +0000"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *args], cwd=self.path, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="surrogateescape")

    def write(self, files):
        """Text or bytes writes a file, None deletes it, and a Path makes a link to there."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None or isinstance(content, Path):
                path.unlink(missing_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            elif content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, message, files):
        self.write(files)
        self.git("add", "-Af", ".")
        self.git("commit", "-q", "--allow-empty", "--cleanup=verbatim", "-m", message)
        return self.git("rev-parse", "HEAD").strip()

    def patch(self, files, base="HEAD~1"):
        """The patch that writes these files over `base`."""
        branch = self.git("branch", "--show-current").strip()
        self.git("checkout", "-q", "--detach", base)
        self.write(files)
        self.git("add", "-Af", ".")
        patch = self.git("diff", "--cached", "--binary")
        self.git("checkout", "-qf", branch)
        return patch.encode(errors="surrogateescape")

    def answer_as_git_server(self, request):
        """For `loopback.serving`: git's smart HTTP protocol, version 2."""
        advertise = ["--advertise-refs"] * (request.method == "GET")
        command = ["git", "upload-pack", "--stateless-rpc", *advertise, self.path]
        done = subprocess.run(
            command, input=request.body, capture_output=True, env={**os.environ, "GIT_PROTOCOL": "version=2"}
        )
        return (
            200,
            done.stdout,
            {"content-type": f"application/x-git-upload-pack-{'advertisement' if advertise else 'result'}"},
        )


def calc_repo(path, base=None, change=None, message=MESSAGE):
    """A Python project whose last commit fixes a bug and adds its test. `base` and `change` add or replace files."""
    repo = Repo(path)
    repo.commit(
        "Start", {"pyproject.toml": PYPROJECT, "calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS, **(base or {})}
    )
    repo.commit(message, {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS, **(change or {})})
    return repo


def many_prs(path, count):
    repo = Repo(path)
    repo.commit("Start", {"a.py": ""})
    for number in range(1, count + 1):
        repo.commit(f"Add another part to the program (#{number})", {f"p{number}.py": "a = 1\nb = 2\nc = 3\n"})
    return repo
