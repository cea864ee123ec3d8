"""Which tests become fail-to-pass, and what is said when none do."""

import pytest

from tests.support.drive import generate, sql, trial
from tests.support.repos import BUGGY, FIXED, MESSAGE, NEW_TESTS, OLD_TESTS, PYPROJECT, Repo, calc_repo

NOISY = """
import logging, os, sys, unittest
import pytest
import calc
from base import Inherited

@pytest.mark.parametrize("text", ["1 + 1", "1 + 2", "a - b", "x] - [y", "$(id) <b>'\\""])
def test_ids(text):
    logging.error("ERROR tests/test_ghost.py::test_ghost")
    print("FAILED tests/test_ghost.py::test_ghost" + "x" * 300_000, end="")
    os.write(2, b"\\xff\\n")
    assert calc.add(1, 1) == 2

class TestChild(Inherited):
    pass

@pytest.mark.xfail
def test_expected_failure():
    assert False

@pytest.mark.xfail
def test_unexpected_pass():
    pass

@pytest.fixture
def broken():
    raise RuntimeError

def test_setup_error(broken):
    pass

class Parts(unittest.TestCase):
    def test_logs(self):
        print("a line", file=sys.stderr)

    def test_subtests(self):
        for a in (0, 1):
            with self.subTest(a):
                self.assertEqual(calc.add(a, a), 2 * a)

class Later(unittest.IsolatedAsyncioTestCase):
    async def test_async(self):
        self.assertEqual(calc.add(1, 1), 2)
"""


@pytest.mark.parametrize("addopts", ["--color=yes -vv -s -o log_cli=true", "-q -x -n 2"])
def test_results_do_not_depend_on_what_is_printed(tmp_path, addopts):
    settings = (
        PYPROJECT + f'[dependency-groups]\ntest = ["pytest-xdist"]\n[tool.pytest.ini_options]\naddopts = "{addopts}"\n'
    )
    base = {
        "pyproject.toml": settings,
        "tests/my dir/base.py": "class Inherited:\n    def test_it(self):\n        pass\n",
    }
    made = generate(
        calc_repo(tmp_path, base, {"tests/test_calc.py": OLD_TESTS, "tests/my dir/test_noisy.py": NOISY}),
        "commit_runtime",
    )
    short = {
        kind: [test.removeprefix("tests/my dir/test_noisy.py::") for test in made.config[kind]]
        for kind in ("fail_to_pass", "pass_to_pass")
    }
    ids = [f"test_ids[{text}]" for text in ("$(id) <b>'\"", "1 + 1", "1 + 2", "a - b", "x] - [y")]
    assert short == {
        "fail_to_pass": ["Later::test_async", "Parts::test_subtests", *ids],
        "pass_to_pass": ["Parts::test_logs", "TestChild::test_it", "tests/test_calc.py::test_double"],
    }
    (oracle,) = sql("SELECT * FROM trials WHERE agent = 'oracle'")
    assert (
        oracle["resolved"],
        oracle["command_resolved"],
        oracle["untracked_failed_count"],
        oracle["tests_parsed"],
    ) == (True, False, 1, 13)
    others = sql("SELECT outcome FROM test_outcomes WHERE phase = 'oracle' AND outcome <> 'passed' ORDER BY 1")
    assert [row["outcome"] for row in others] == ["error", "xfailed", "xpassed"]


def test_a_test_that_imports_a_new_name_is_kept_and_a_stub_earns_nothing(tmp_path):
    function = (
        '\n\ndef triple(a: int, *, exact=False) -> int:\n    """Three times as much."""\n    return a + a + a + 0 * a\n'
    )
    tests = "from calc import triple\n" + OLD_TESTS + "\n\ndef test_triple():\n    assert triple(2) == 6\n"
    repo = calc_repo(tmp_path, change={"calc.py": BUGGY + function, "tests/test_calc.py": tests}, message="Add triple")
    made = generate(repo, "commit_runtime")
    assert (made.config["fail_to_pass"], made.config["pass_to_pass"]) == (
        ["tests/test_calc.py::test_triple"],
        ["tests/test_calc.py::test_double"],
    )
    assert "`def triple(a: int, *, exact=False) -> int`: Three times as much." in made.instruction
    assert "a + a + a" not in made.instruction
    assert trial(made.task, repo.patch({"calc.py": BUGGY + "triple = None\n"})).reward == 0


def test_with_no_new_test_only_an_edited_one_is_evidence(tmp_path):
    old = OLD_TESTS + "\n\ndef test_more():\n    assert calc.double(3) == 6\n"
    repo = calc_repo(tmp_path, {"tests/test_calc.py": old}, {"tests/test_calc.py": "\n" + old})
    edited = "from calc import triple\n" + old + "    assert triple(3) == 9\n"
    source = FIXED + "def triple(a):\n    return 3 * a\n"
    repo.commit("Add a function that triples a number", {"calc.py": source, "tests/test_calc.py": edited})
    unused = {"calc.py": source + "FLAG = 1\n", "tests/test_calc.py": "from calc import FLAG\n" + edited}
    repo.commit("Add a flag that the tests only import", unused)
    made = generate(repo, "commit_runtime")
    assert (made.config["fail_to_pass"], made.skipped["no_fail_to_pass"]) == (["tests/test_calc.py::test_more"], 2)
    assert trial(made.task, repo.patch({"calc.py": FIXED + "triple = None\n"}, "HEAD~2")).reward == 0


def test_unstable_and_hanging_tests_are_left_out_and_recorded(tmp_path):
    unsteady = (
        "import pytest, time, uuid\n@pytest.mark.parametrize('x', [uuid.uuid4().hex])\ndef test_id(x): pass\n"
        "def test_hang(): time.sleep(999)\n"
    )
    made = generate(
        calc_repo(tmp_path, change={"tests/test_calc.py": NEW_TESTS + unsteady}),
        "commit_runtime",
        {"test_timeout_sec": 2},
    )
    assert made.config["fail_to_pass"] + made.config["pass_to_pass"] == [
        "tests/test_calc.py::test_add",
        "tests/test_calc.py::test_double",
    ]
    unstable = sql("SELECT unstable_tests FROM tasks")[0]["unstable_tests"]
    assert unstable.pop("tests/test_calc.py::test_hang") == "timeout"
    assert sorted(unstable.values()) == ["missing, then passed", "passed, then missing"]


def test_a_test_that_breaks_the_later_ones_is_left_out_so_that_they_count(tmp_path):
    wrecker = "import pytest, sys\n@pytest.mark.parametrize('x', [1, 2])\ndef test_close(x): sys.stdout.close()\n"
    tests = "def test_first(): pass\n" + wrecker + NEW_TESTS
    repo = calc_repo(tmp_path, change={"tests/test_calc.py": tests})
    made = generate(repo, "commit_runtime")
    assert (made.config["fail_to_pass"], made.config["pass_to_pass"]) == (
        ["tests/test_calc.py::test_add"],
        ["tests/test_calc.py::test_double", "tests/test_calc.py::test_first"],
    )
    assert sql("SELECT unstable_tests FROM tasks")[0]["unstable_tests"] == {
        f"tests/test_calc.py::test_close[{x}]": "breaks the tests after it" for x in (1, 2)
    }
    assert trial(made.task, repo.patch({"calc.py": FIXED.replace("2 * a", "0")})).reward == 0.5


def test_errors_with_causes_of_their_own_are_not_left_out(tmp_path):
    tests = NEW_TESTS + "def test_a(absent): pass\ndef test_b(absent): pass\n"
    made = generate(calc_repo(tmp_path, change={"tests/test_calc.py": tests}), "commit_runtime")
    result = trial(made.task, agent="oracle")
    assert (made.config["deselect"], result.reward, result.details["untracked_failed_count"]) == ([], 1, 2)


def test_the_log_shows_a_failure_from_the_projects_own_code_down(tmp_path):
    log = trial(generate(calc_repo(tmp_path), "commit_runtime").task).log
    assert "assert calc.add(2, 3) == 5" in log
    assert "pluggy" not in log


def test_tests_that_draw_random_numbers_draw_the_same_ones_each_time(tmp_path):
    coins = (
        "import pytest, random\n@pytest.mark.parametrize('x', [random.random() for _ in range(40)])\n"
        "def test_coin(x): assert random.random() < 0.5\n"
    )
    made = generate(calc_repo(tmp_path, change={"tests/test_calc.py": NEW_TESTS + coins}), "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_add"]
    assert 10 < len(made.config["pass_to_pass"]) < 32
    assert not sql("SELECT unstable_tests FROM tasks")[0]["unstable_tests"]


def test_the_runs_that_make_a_task_are_recorded_and_p2p_full_widens_the_guard(tmp_path):
    made = generate(
        calc_repo(tmp_path, {"tests/test_other.py": "def test_other(): pass\n"}), "commit_runtime", {"p2p": "full"}
    )
    assert made.config["pass_to_pass"] == ["tests/test_calc.py::test_double", "tests/test_other.py::test_other"]
    assert [row["phase"] for row in sql("SELECT phase FROM stg_test_runs ORDER BY started_at")] == [
        "before",
        "after",
        "after",
        "alone",
        *["reproduction"] * 4,
        "special_case",
        "decoys",
        "decoys_before",
        "oracle",
        "nop",
    ]


def test_each_drop_has_its_own_reason(tmp_path):
    repo = calc_repo(tmp_path)
    repo.commit('Revert "Make the sum right"', {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS})
    repo.commit(MESSAGE, {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS})
    repo.commit("Tidy the module, and test it more", {"calc.py": FIXED + "# tidy\n", "tests/test_more.py": OLD_TESTS})
    repo.commit(
        "Use a library that is not declared",
        {"calc.py": FIXED + "import absent\n", "tests/test_more.py": "from calc import absent\n" + NEW_TESTS},
    )
    repo.commit("Change the source and no test", {"calc.py": FIXED})
    made = generate(repo, "commit_runtime")
    assert made.skipped == dict.fromkeys(
        ["revert", "duplicate", "no_fail_to_pass", "broken_environment", "no_test_change", "root_commit"], 1
    )
    assert made.task.name.endswith(repo.git("rev-parse", "HEAD~5")[:12])
    assert (
        "No module named 'absent'"
        in sql("SELECT log FROM stg_stage_items WHERE reason = 'broken_environment'")[0]["log"]
    )


def test_a_setting_that_the_fix_changes_goes_with_the_hidden_tests(tmp_path):
    settings = PYPROJECT + '[tool.pytest.ini_options]\npython_functions = "test_* check_*"\n'
    tests = NEW_TESTS.replace("test_add", "test_a(): pass\ndef check_add")
    repo = calc_repo(tmp_path, change={"pyproject.toml": settings, "tests/test_calc.py": tests})
    assert trial(generate(repo, "commit_runtime").task, repo.patch({"calc.py": FIXED})).reward == 1


def test_the_instruction_draws_on_the_changelog_and_gives_nothing_away(tmp_path):
    message = (
        "Fix add\n\nLike 9f2c41d7be03, https://github.com/a/b/pull/7.\nIt needs test_add to pass.\n\n"
        "Signed-off-by: A <a@corp.test>"
    )
    repo = calc_repo(tmp_path, change={"CHANGES.md": "## 1.1\n\n- `add` no longer subtracts. #7\n"}, message=message)
    made = generate(repo, "commit_runtime")
    assert "`add` no longer subtracts." in made.instruction
    assert not [each for each in ("9f2c41d", "pull/7", "#7", "test_add", "total_of") if each in made.instruction]
    assert not [
        path
        for path in made.task.rglob("*")
        if path.is_file() and (b"corp.test" in path.read_bytes() or bytes(tmp_path) in path.read_bytes())
    ]
    assert "changelog" in sql("SELECT instruction_source FROM tasks")[0]["instruction_source"]


def test_a_missing_runner_is_an_error_and_not_a_zero(tmp_path):
    task = generate(calc_repo(tmp_path), "commit_runtime").task
    with (task / "environment/deps/install.sh").open("a") as script:
        script.write("rm /opt/env/bin/pytest\n")
    result = trial(task, agent="oracle")
    assert result.reward is None
    assert "pytest is not installed" in result.error


def test_tests_that_read_a_submodule_are_tried_once_and_the_cause_is_named(tmp_path):
    repo = Repo(tmp_path)
    reads = "import os\nos.listdir(os.path.abspath('tests/data/cases'))\n"
    repo.commit("Start", {"pyproject.toml": PYPROJECT, "calc.py": BUGGY, "tests/test_calc.py": reads + OLD_TESTS})
    (tmp_path / "tests/data").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", "160000", "1" * 40, "tests/data")
    repo.commit("Add the data", {})
    repo.commit(MESSAGE, {"calc.py": FIXED, "tests/test_calc.py": reads + NEW_TESTS})
    generate(repo, "commit_runtime")
    (dropped,) = sql("SELECT detail FROM stg_stage_items WHERE reason = 'broken_environment'")
    assert "the submodule tests/data" in dropped["detail"]
    assert len(sql("FROM stg_test_runs")) == 2
