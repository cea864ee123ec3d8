"""A language with no toolchain."""

import re
from pathlib import Path

import pytest

from tests.support.drive import generate, need, trial
from tests.support.languages import project, with_override

BUGGY, FIXED = "{ print $1 - $2 }\n", "{ print $1 + $2 }\n"
RUN = """
status=0
cases=$(for file in tests/*.case; do
    read -r a b sum <"$file"
    [[ $(echo "$a $b" | awk -f calc.awk) == "$sum" ]] && result= || result='<failure/>'
    echo "<testcase classname='calc' name='$file'>$result</testcase>"
done)
echo "<testsuite>$cases</testsuite>" >"${1:-/dev/null}"
[[ $cases != *failure* ]]
"""


@pytest.fixture
def repo(tmp_path):
    base = {"calc.awk": BUGGY, "check.sh": RUN, "tests/zero.case": "1 0 1\n"}
    return project(tmp_path / "calc", base, {"calc.awk": FIXED, "tests/sum.case": "2 3 5\n"})


def test_without_an_override_it_gets_only_diff_tasks(repo):
    assert not generate(repo, "commit_runtime").tasks
    assert len(generate(repo, "pr_diff").tasks) == 1


def test_a_command_that_writes_junit_xml_is_graded_test_by_test(repo):
    made = with_override(repo, 'test = "bash check.sh $R2E_REPORT"')
    assert made.config["fail_to_pass"] == ["calc::tests/sum.case"]
    assert made.config["pass_to_pass"] == ["calc::tests/zero.case"]
    assert trial(made.task, repo.patch({"check.sh": RUN.replace("<failure/>", "")})).reward == 0


def test_any_other_command_is_graded_by_its_exit_code(repo):
    made = with_override(repo, 'test = "bash check.sh"')
    assert trial(made.task, agent="oracle").details["parse_status"] == "fallback_exitcode"
    assert trial(made.task, repo.patch({"check.sh": "true"})).reward == 0


CMAKE = """cmake_minimum_required(VERSION 3.20)
project(calc C)
enable_testing()
file(GLOB cases RELATIVE ${CMAKE_SOURCE_DIR}/tests tests/*.c)
foreach(case ${cases})
  add_executable(${case}.run tests/${case} calc.c)
  add_test(NAME ${case} COMMAND ${case}.run)
endforeach()
"""


def test_the_manuals_override_grades_a_cmake_project(tmp_path):
    need("cmake")
    manual = (Path(__file__).parents[2] / "docs/languages.md").read_text()
    source, case = "int add(int a, int b) { return a - b; }\n", "int add(int, int);\nint main() { return %s; }\n"
    base = {"CMakeLists.txt": CMAKE, "calc.c": source, "tests/zero.c": case % "add(0, 0)"}
    repo = project(tmp_path / "calc", base, {"calc.c": source.replace("-", "+"), "tests/sum.c": case % "add(2, 3) - 5"})
    made = with_override(repo, re.search(r"(?s)```toml\n(.*?)```", manual)[1])
    assert (made.config["fail_to_pass"], made.config["pass_to_pass"]) == (["sum.c::sum.c"], ["zero.c::zero.c"])
    assert trial(made.task, repo.patch({"CMakeLists.txt": CMAKE.replace("COMMAND", "COMMAND true")})).reward == 0
