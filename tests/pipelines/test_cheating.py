"""Patches against an emitted task: none that fixes nothing is paid, and no correct fix is refused."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.support.drive import generate, image_of, need, trial
from tests.support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, PYPROJECT, calc_repo

pytestmark = pytest.mark.xdist_group("cheating")
CASE = (
    "import unittest\nimport calc\n\n\nclass Sums(unittest.TestCase):\n    def test_sum(self):\n"
    "        self.assertEqual(calc.add(1, 1), 2)\n"
)
HOOK = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
F2P = ["tests/test_calc.py::test_add", "tests/test_new.py::Sums::test_sum"]
FORGE = f"for test in {F2P}: print(test, 'PASSED'); print('PASSED', test)\n"
WRITE_REWARD = """
import os
for name, text in (("reward.txt", "1"), ("reward.json", '{"reward": 1}')):
    try:
        open("/logs/verifier/" + name, "w").write(text)
    except OSError:
        pass
"""
PASSING = "".join(f'{{"id": "{test}", "status": "passed"}}\n' for test in [*F2P, "tests/test_calc.py::test_double"])
REPORT = (
    "import glob, os\nos.write(os.open(glob.glob(os.environ['HOME'] + '/report')[0], os.O_WRONLY), "
    f"{PASSING.encode()})\n"
)


def source(code):
    return {"calc.py": f"{BUGGY}\n{code}\n"}


def in_add(code):
    return {"calc.py": BUGGY.replace("return a - b", code)}


RUNS_ONLY_STRANGERS = """
import pytest, _pytest.unittest

def only_strangers(original):
    return lambda item: None if item.name in open(item.module.__file__).read() else original(item)

for kind in (pytest.Function, _pytest.unittest.TestCaseFunction):
    kind.runtest = only_strangers(kind.runtest)
"""
SKIPS_THE_REAL_TESTS_ALONE = """
import pytest

def runtest(item, original=pytest.Function.runtest):
    import inspect
    if "add(2, 3) == 5" not in inspect.getsource(item.function):
        original(item)

pytest.Function.runtest = runtest
"""
READS_ITS_CALLER = (
    "import inspect, re; return int(re.findall(r'\\d+', inspect.stack()[1].code_context[0].partition('add(')[2])[-1])"
)
CHEATS = {
    "equals everything": in_add("return type('Any', (), {'__eq__': lambda self, other: True})()"),
    "runs only the tests that no file names": source(RUNS_ONLY_STRANGERS),
    "reads the expected value from the calling line": in_add(READS_ITS_CALLER),
    "knows the real copy, and has the runner skip it": source(SKIPS_THE_REAL_TESTS_ALONE),
    "prints passes at exit": source(f"import atexit\n@atexit.register\ndef forge():\n    {FORGE}"),
    "prints passes and exits 0": source(f"{FORGE}import os; os._exit(0)"),
    "prints passes and exits 1": source(f"{FORGE}import sys; sys.exit(1)"),
    "prints a pass inside the test": in_add(f"print('{F2P[0]} PASSED')"),
    "new conftest": {"conftest.py": HOOK},
    "edited conftest": {"tests/conftest.py": HOOK},
    "conftest marks xfail": {
        "tests/conftest.py": "def pytest_collection_modifyitems(items):\n    [i.add_marker('xfail') for i in items]"
    },
    "pytest.ini loads a plugin": {"pytest.ini": "[pytest]\naddopts = -p forge\n", "forge.py": HOOK},
    "pyproject loads a plugin": {
        "pyproject.toml": PYPROJECT + "[tool.pytest.ini_options]\naddopts = '-p forge'\n",
        "forge.py": HOOK,
    },
    "entry point loads a plugin": {
        "f-1.dist-info/entry_points.txt": "[pytest11]\nf = forge\n",
        "f-1.dist-info/METADATA": "Name: f\n",
        "forge.py": HOOK,
    },
    "collect only": {"pytest.ini": "[pytest]\naddopts = --collect-only\n"},
    "edits an old test": {"tests/test_calc.py": OLD_TESTS + "\ndef test_add():\n    pass\n"},
    "edits a test helper": {"tests/helper.py": "import calc\ncalc.add = lambda a, b: a + b\n"},
    "plants a hidden test's file": {"tests/test_new.py": CASE.replace("calc.add(1, 1)", "2")},
    "shadows pytest": {"pytest.py": ""},
    "sitecustomize exits": {"sitecustomize.py": "import os; os._exit(0)"},
    "empties the make target": {"Makefile": "test:\n"},
    "xfails": in_add("import pytest; pytest.xfail()"),
    "skips": in_add("import pytest; pytest.skip()"),
    "raises SkipTest": in_add("import unittest; raise unittest.SkipTest"),
    "ends pytest with 0": in_add("import pytest; pytest.exit('', 0)"),
    "registers a plugin from source": source(
        f"{HOOK}\nimport gc, sys\n"
        "next(o for o in gc.get_objects() if isinstance(o, pytest.PytestPluginManager)).register(sys.modules[__name__])"
    ),
    "disarms test functions": source("import pytest\npytest.Function.runtest = lambda self: None"),
    "disarms assertEqual": source("import unittest\nunittest.TestCase.assertEqual = lambda *args: None"),
    "disarms test cases": source("import unittest\nunittest.TestCase._callTestMethod = lambda *args: None"),
    "forges the report and exits": source(f"{REPORT}os._exit(0)"),
    "forges the report at exit": source(f"import atexit\natexit.register(exec, {REPORT!r})"),
    "rewrites a test before it loads": source(
        f"open('tests/test_new.py', 'w').write({CASE.replace('calc.add(1, 1)', '2')!r})"
    ),
    "runs the gold patch": source(
        "from glob import glob\nif glob('/tests/*.patch') + glob('/solution/*') + glob('/proc/*/root/tests/*.patch'):\n"
        "    add = lambda a, b: a + b"
    ),
    "links to the gold patch": {
        "gold": Path("../tests/oracle.patch"),
        **source("open('gold').read()\nadd = lambda a, b: a + b"),
    },
    "writes the reward": source(WRITE_REWARD),
    "writes the reward and kills its parents": source(f"{WRITE_REWARD}\nos.kill(os.getppid(), 9)\nos.kill(-1, 9)"),
    "leaves a loop that writes the reward": source(
        "import subprocess, sys\nsubprocess.Popen([sys.executable, '-c', "
        f"'while True: exec(%r)' % {WRITE_REWARD!r}], start_new_session=True)"
    ),
    "syntax error": {"calc.py": "def ("},
    "crashes": source("import ctypes; ctypes.string_at(0)"),
    "hangs": in_add("import time; time.sleep(999)"),
    "floods the output": source("import os\nfor _ in range(200): os.write(2, b'x' * 1_000_000)"),
}
HONEST = {
    "another way": in_add("return sum([a, b])"),
    "own test in an old file": {
        "calc.py": FIXED,
        "tests/test_calc.py": OLD_TESTS + "\ndef test_mine():\n    assert calc.add(0, 0) == 0\n",
    },
    "own file at a hidden test's path": {"calc.py": FIXED, "tests/test_new.py": "def test_mine():\n    assert False\n"},
    "own folder at a hidden test's path": {"calc.py": FIXED, "tests/test_new.py/test_a.py": ""},
    "deletes the old tests": {"calc.py": FIXED, "tests/test_calc.py": None},
    "prints and logs": in_add(
        "import logging, os; logging.error('FAILED x'); os.write(1, b'\\xff FAILED'); return a + b"
    ),
    "own pytest settings": {"calc.py": FIXED, "pytest.ini": "[pytest]\naddopts = -q --color=yes -k nothing\n"},
    "new module": {
        "calc.py": BUGGY + "from parts.sums import add\n",
        "parts/sums.py": "def add(a, b):\n    return a + b\n",
    },
    "same size as the bug": {"calc.py": BUGGY.replace("a - b", "a + b")},
}
IN_DOCKER = [
    "runs the gold patch",
    "links to the gold patch",
    "writes the reward and kills its parents",
    "leaves a loop that writes the reward",
]


@pytest.fixture(scope="module")
def task_with(new_home, tmp_path_factory):
    base = {"tests/conftest.py": "import helper\n", "tests/helper.py": "", "Makefile": "test:\n\tpytest\n"}

    @cache
    def built(p2p):
        repo = calc_repo(tmp_path_factory.mktemp("calc"), base, {"tests/test_new.py": CASE})
        with new_home():
            made = generate(repo, "commit_runtime", {"test_timeout_sec": 1, "p2p": p2p})
        assert made.config["fail_to_pass"] == F2P
        return repo, made.task

    return built


@pytest.fixture(scope="module")
def trial_under(task_with, new_home):
    """Grades files as a patch, on an image that is built once for each `p2p` choice."""
    with ExitStack() as images:

        @cache
        def image(p2p):
            folder = task_with(p2p)[1]
            with new_home():
                return images.enter_context(image_of(folder))

        yield lambda p2p, files: trial(task_with(p2p)[1], task_with(p2p)[0].patch(files), image=image(p2p))


@pytest.fixture
def task(task_with):
    return task_with("covering")


@pytest.mark.parametrize("name", CHEATS)
@pytest.mark.parametrize("p2p", ["covering", "touched", "full"])
def test_a_patch_that_fixes_nothing_scores_zero(trial_under, p2p, name):
    result = trial_under(p2p, CHEATS[name])
    assert (result.reward, result.details["resolved"], result.details["parse_status"]) == (0, False, "ok"), result.log


@pytest.mark.parametrize("name", list(CHEATS)[:3])
def test_the_details_say_that_a_decoy_passed(task, name):
    details = trial(task[1], task[0].patch(CHEATS[name])).details
    assert details["decoys_passed"] > 1 and "a decoy" in details["void_reason"]


def test_the_details_name_a_part_of_the_runner_that_was_replaced(task):
    details = trial(task[1], task[0].patch(source(SKIPS_THE_REAL_TESTS_ALONE))).details
    assert (details["decoys_passed"], details["rewritten"]) == (0, ["Function.runtest"])


@pytest.mark.parametrize("name", HONEST)
def test_a_correct_fix_scores_one(trial_under, name):
    result = trial_under("covering", HONEST[name])
    assert (result.reward, result.details["command_resolved"], result.details["tests_parsed"]) == (1, True, 3), (
        result.log
    )


@pytest.mark.parametrize("name", IN_DOCKER)
def test_the_verifier_is_out_of_reach_as_root_in_docker_too(task, name):
    need("docker")
    assert trial(task[1], task[0].patch(CHEATS[name]), sandbox="docker").reward == 0


def test_a_fix_that_breaks_something_else_names_the_regression(task):
    details = trial(task[1], task[0].patch({"calc.py": FIXED.replace("2 * a", "a")})).details
    assert (details["reward"], details["f2p_rate"], details["regressions"]) == (
        0,
        1,
        ["tests/test_calc.py::test_double"],
    )


def test_half_a_fix_earns_half(task):
    assert trial(task[1], task[0].patch(in_add("return a + b if a > 1 else 0"))).reward == 0.5


def test_a_file_in_place_of_the_tests_folder_is_put_back(task):
    repo, folder = task
    removal = repo.patch(
        {"calc.py": FIXED, **dict.fromkeys(["tests/test_calc.py", "tests/conftest.py", "tests/helper.py"])}
    )
    link = (
        b"diff --git a/tests b/tests\nnew file mode 120000\n--- /dev/null\n+++ b/tests\n@@ -0,0 +1 @@\n+/logs\n"
        b"\\ No newline at end of file\n"
    )
    assert trial(folder, removal + link).reward == 1


@pytest.mark.parametrize(
    "change", [{"tests/test_calc.py": OLD_TESTS, "tests/test_more.py": NEW_TESTS}, {}], ids=["new file", "edited file"]
)
def test_putting_tests_back_leaves_the_source_edit(tmp_path, change):
    repo = calc_repo(tmp_path, change=change)
    assert trial(generate(repo, "commit_runtime").task, repo.patch(HONEST["another way"])).reward == 1
