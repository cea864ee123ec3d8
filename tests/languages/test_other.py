"""A language with no toolchain."""

import pytest

from tests.support.drive import generate, trial
from tests.support.languages import project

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


def with_command(repo, command):
    override = repo.path.parent / "override.toml"
    override.write_text(f"test = '{command}'\n")
    return generate(repo, "commit_runtime", override=str(override))


def test_without_an_override_it_gets_only_diff_tasks(repo):
    assert not generate(repo, "commit_runtime").tasks
    assert len(generate(repo, "pr_diff").tasks) == 1


def test_a_command_that_writes_junit_xml_is_graded_test_by_test(repo):
    made = with_command(repo, "bash check.sh $R2E_REPORT")
    assert made.config["fail_to_pass"] == ["calc::tests/sum.case"]
    assert made.config["pass_to_pass"] == ["calc::tests/zero.case"]
    assert trial(made.task, repo.patch({"check.sh": RUN.replace("<failure/>", "")})).reward == 0


def test_any_other_command_is_graded_by_its_exit_code(repo):
    made = with_command(repo, "bash check.sh")
    assert trial(made.task, agent="oracle").details["parse_status"] == "fallback_exitcode"
    assert trial(made.task, repo.patch({"check.sh": "true"})).reward == 0
