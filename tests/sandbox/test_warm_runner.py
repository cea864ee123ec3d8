"""The warm runner gives what test.sh gives, whatever ran before."""

import re

import pytest

from r2e_assets.core.files import read_files
from r2e_assets.tasks import warm
from r2e_assets.tasks.trial import grade
from tests.support.drive import generate, image_of, need
from tests.support.repos import BUGGY, FIXED, calc_repo

pytestmark = pytest.mark.xdist_group("warm")
LITTERS = "import os\nassert not os.path.exists('/tmp/litter') and open('data.txt').read() == 'old'\n"
LITTERS += "open('/tmp/litter', 'w').close()\nopen('data.txt', 'w').write('new')\nopen('helper.py', 'w').close()\n"
PATCHES = [
    {"calc.py": FIXED},
    {},
    {"calc.py": FIXED + LITTERS},
    {"calc.py": FIXED + LITTERS + "import json\njson.mark = 1\n"},
    {"calc.py": FIXED + "import helper\n"},
    {"calc.py": FIXED + "import json\nassert not hasattr(json, 'mark')\n"},
    {"calc.py": None, "calc/__init__.py": FIXED},
    {"calc.py": "def add(:\n"},
    {"calc.py": BUGGY + "import os\nos._exit(0)\n"},
    {"calc.py": FIXED},
]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_each_patch_gets_the_outcomes_that_it_gets_cold(tmp_path, monkeypatch, sandbox):
    need(*["docker"] if sandbox == "docker" else [])
    repo = calc_repo(tmp_path, {"data.txt": "old"})
    task = generate(repo, "commit_runtime").task
    tests, patches = read_files(task / "tests"), [repo.patch(files) if files else b"" for files in PATCHES]
    monkeypatch.setattr(warm, "grade", lambda *args: pytest.fail("the run was not warm"))
    with image_of(task, sandbox) as image, warm.WarmRunner(image) as runner:
        for patch in patches:
            forked, cold = runner.grade(tests, patch, 60, keeps_dependencies=True), grade(image, tests, patch, 60)
            assert (forked.reward, forked.tests) == (cold.reward, cold.tests), forked.log
        assert forked.reward == 1


LOADED = '''"""Sums."""
from __future__ import annotations

import functools


def scaled(factor):
    return lambda a: factor * a


double = scaled(2)


class Base:
    def plus(self, a, b):
        return a - b


class Adder(Base):
    __zero = 0

    @functools.wraps(Base.plus)
    def plus(self, a: Unknown, b: Unknown) -> Unknown:
        """Adds."""
        start = self.__zero
        return super().plus(a, b) + start


def add(a, b):
    return Adder().plus(a, b)
'''
EDITS = [  # what is replaced, by what, and whether the loaded code can take that
    ("a - b", "a + b", True),
    ("a - b", "a * b", True),
    ("return a - b", "total = a + b\n\n        return total // 0", True),
    ("        start = self.__zero\n", "", True),
    ("start = self.__zero", "start = self.__zero + 2 * b", True),
    ("return Adder().plus(a, b)", "return (lambda: a + b)()", True),
    ("super().plus(a, b)", "a + b", False),
    ("factor * a", "factor + a + 1", False),
    ("scaled(2)", "scaled(3)", False),
    ("def add(a, b)", "def add(a, b=0)", False),
    ("return Adder().plus(a, b)", "return 0\n\n\nadd = lambda a, b: a + b", False),
    ("a - b", "a -", False),
]


def test_a_project_that_stays_loaded_gives_what_a_new_import_does_or_nothing(tmp_path):
    repo = calc_repo(tmp_path, {"calc.py": LOADED}, {"calc.py": LOADED.replace("a - b", "a + b")})
    task = generate(repo, "commit_runtime").task
    tests = read_files(task / "tests")
    with image_of(task) as image, warm.WarmRunner(image, ["calc.py"]) as loaded, warm.WarmRunner(image) as fresh:
        for old, new, can_swap in EDITS:
            patch = repo.patch({"calc.py": LOADED.replace(old, new)})
            swapped = loaded.warm_trial(tests, patch, 60, keeps_dependencies=True)
            assert bool(swapped) == can_swap, new
            if swapped:
                imported = fresh.grade(tests, patch, 60)
                assert swapped.tests == imported.tests, swapped.log
                assert places_in(swapped.log) == places_in(imported.log)


def places_in(log):
    return re.findall(r'/calc.py", line (\d+), in (\S+)', log)


def test_a_project_that_pytest_itself_imports_runs_cold(tmp_path):
    parser = "class ParseError(Exception):\n    pass\n\n\nIniConfig = SectionWrapper = object\n\n\n"
    old, new = (f"{parser}def size(text):\n    return len({each})\n" for each in ("text", "text.strip()"))
    test = "import iniconfig\n\n\ndef test_size():\n    assert iniconfig.size(' ab ') == 2\n"
    project = (calc_repo(tmp_path / "other").path / "pyproject.toml").read_text().replace("calc", "iniconfig")
    base = {
        "pyproject.toml": project.replace('version = "1.0"', 'version = "2.1"\ndescription = ""'),
        "iniconfig/__init__.py": old,
    }
    repo = calc_repo(tmp_path / "iniconfig", base, {"iniconfig/__init__.py": new, "tests/test_size.py": test})
    assert "tests/test_size.py::test_size" in generate(repo, "commit_runtime").config["fail_to_pass"]
