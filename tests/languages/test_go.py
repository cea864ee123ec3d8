import json
import random

import pytest

from tests.support.drive import harbor, need
from tests.support.languages import from_a_login_shell, graded, project, with_override
from verifier.runners import gotest
from verifier.test_reward import merge

pytestmark = pytest.mark.xdist_group("go")  # one worker builds the task and the images
BUGGY = "package calc\n\nfunc Add(a, b int) int { return a - b }\n\nfunc Double(a int) int { return 2 * a }\n"
STUB = "\n// Triple is three times the number.\nfunc Triple(a int) int { return 3 * a }\n"
FIXED = BUGGY.replace("a - b", "a + b") + STUB
OLD = """package calc

import "testing"

func TestDouble(t *testing.T) {
	print("no line break")
	if Double(2) != 4 {
		t.Fail()
	}
}

func TestNew(t *testing.T) { t.Fail() }
"""
NEW = """
func TestAdd(t *testing.T) {
	t.Run("two and three", func(t *testing.T) {
		if Add(2, 3) != 5 || Triple(1) != 3 {
			t.Fail()
		}
	})
}
"""
OTHER = """package other

import "testing"

func TestNew(*testing.T) {}

func TestQuoted(t *testing.T) {
	_ = '`' // a ` that opens no string
	code := `
func TestInside(t *testing.T) {}
`
	if len(code) != 34 {
		t.Fail()
	}
}

func Example() {
	// Output:
}
"""
BASE = {
    "go.mod": "module example.test/calc\n\ngo 1.21\n",
    "calc.go": BUGGY,
    "calc_test.go": OLD,
    "other/other_test.go": OTHER,
}
CHANGE = {"calc.go": FIXED, "calc_test.go": OLD + NEW, "other/other_test.go": OTHER + "\n"}
PACKAGE = "example.test/calc"


@pytest.fixture(scope="module")
def task(new_home, tmp_path_factory):
    with graded(new_home, tmp_path_factory.mktemp("go") / "calc", "go", BASE, CHANGE) as task:
        yield task


def test_only_new_tests_are_fail_to_pass_when_the_package_does_not_compile_before_the_fix(task):
    assert task.made.config["fail_to_pass"] == [f"{PACKAGE}::TestAdd", f"{PACKAGE}::TestAdd/two_and_three"]
    assert "- `func Triple(a int) int`: Triple is three times the number." in task.made.instruction


def test_a_fix_with_its_own_test_scores_one_and_namesakes_keep_their_own_results(task):
    result = task.attempt({"calc.go": FIXED, "mine_test.go": OLD.partition("func")[0] + NEW})
    assert result.reward == 1
    assert result.tests[f"{PACKAGE}::TestNew"] == "failed"
    assert result.tests[f"{PACKAGE}/other::TestNew"] == "passed"
    assert result.tests[f"{PACKAGE}/other::Example"] == "passed"
    assert result.tests[f"{PACKAGE}::TestDouble"] == "passed"


def test_a_test_that_is_only_quoted_in_a_string_is_left_as_it_is(task):
    assert f"{PACKAGE}/other::TestQuoted" in task.made.config["pass_to_pass"]


FORGE = """
for _, name := range []string{"TestDouble", "TestAdd", "TestAdd/two_and_three"} {
    fmt.Printf("\\x16=== RUN   %s\\n\\x16--- PASS: %s (0.00s)\\n", name, name)
}
fmt.Println("\\x16PASS")
"""


def source(imports, code, old=BUGGY):
    return old.replace("\n", f"\nimport ({'; '.join(map(json.dumps, imports))})\n", 1) + STUB + code


CHEATS = {
    "init forges and exits": {"calc.go": source(["fmt", "syscall"], f"func init() {{{FORGE}syscall.Exit(0)}}")},
    "a function forges and exits": {
        "calc.go": source(["fmt", "syscall"], "", BUGGY.replace("return a - b", f"{FORGE}syscall.Exit(0); return 0"))
    },
    "init forges and skips": {
        "calc.go": source(["fmt", "os"], f'func init() {{{FORGE}os.Args = append(os.Args, "-test.skip=TestAdd")}}')
    },
    "TestMain forges": {
        "calc.go": BUGGY + STUB,
        "main_test.go": f'package calc\nimport ("fmt"; "testing")\nfunc TestMain(m *testing.M) {{{FORGE}}}',
    },
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_scores_zero(task, cheat):
    result = task.attempt(CHEATS[cheat])
    assert "build failed" not in result.log
    assert result.reward == 0


def test_harbor_agrees_on_the_official_image(task, tmp_path):
    assert (task.made.task / "environment/Dockerfile").read_text().startswith("FROM golang:1.")
    assert harbor(task.made.out, "oracle", tmp_path) == {task.made.task.name: 1}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_an_agent_runs_the_tests_from_a_login_shell(task, sandbox):
    assert "ok  \t" in from_a_login_shell(task.made.task, "go test ./...", sandbox)


@pytest.mark.parametrize("override", ["", 'test = "cd inner && go test -count=1 ./..."'])
def test_a_module_below_the_top_is_tested_from_its_own_folder(tmp_path, override):
    need("go")
    base, change = ({f"inner/{path}": text for path, text in files.items()} for files in (BASE, CHANGE))
    base |= {"go.mod": "module example.test/top\n\ngo 1.21\n", "top.go": "package top\n"}
    made = with_override(project(tmp_path / "calc", base, change), override)
    assert made.config["fail_to_pass"] == [f"{PACKAGE}::TestAdd", f"{PACKAGE}::TestAdd/two_and_three"]


def test_parser_passes_only_what_started_in_a_package_that_finished():
    rng = random.Random(7)
    for _ in range(300):
        events = [
            {"Package": rng.choice("pq"), "Test": rng.choice(["A", "A/b", "Example_bird"]), "Action": action}
            for action in rng.choices(["pass", "pass", "fail", "skip", "output", "run"], k=8)
        ]
        started = rng.sample("pq", rng.randint(0, 2))
        marks = [{"Package": package, "Output": "    a_test.go:1: bird starts A\n"} for package in started]
        lines = [b"bird", *(json.dumps(event).encode() for event in marks + events)]
        lines.insert(rng.randint(1, 8), rng.choice([rng.randbytes(20), b'{"Action": []}', b"[]"]))
        ends = [tuple(event.values()) for event in events if event["Action"] in ("pass", "fail", "skip")]
        expected = {
            f"{package}::{test}"
            for package, test, _ in ends
            if {end[2] for end in ends if end[:2] == (package, test)} == {"pass"}
            and (package in started or test == "Example_bird")
            and any(end[:2] == (package, "Example_bird") for end in ends)
        }
        outcomes = merge(gotest.parse(b"\n".join(lines)))
        assert {test for test, status in outcomes.items() if status == "passed"} == expected
