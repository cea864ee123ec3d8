"""Both pipelines in Go, Rust and JavaScript."""

import json

import pytest

from r2e_assets.rollouts import Rollout
from tests.support.drive import generate, need, trial
from tests.support.repos import Repo

GO = {
    "go.mod": "module example.test/words\n\ngo 1.21\n",
    "words.go": """package words

import "strings"

// Pair joins two words with a dash.
func Pair(a, b string) string {
	joined := dashed(a, b)
	return joined
}

func dashed(a, b string) string {
	return strings.Replace("_-"+b, "_", a, 1)
}
""",
    "words_test.go": """package words

import (
	"fmt"
	"testing"
)

func TestPair(t *testing.T) {
	if got := Pair("tea", "pot"); got != "tea-pot" {
		t.Error(fmt.Sprint("got ", got))
	}
}

func TestOther(t *testing.T) {}
""",
}
RUST = {
    "Cargo.toml": '[package]\nname = "words"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": """/// Joins two words with a dash.
pub fn pair(a: &str, b: &str) -> String {
    let joined = dashed(a, b);
    joined
}

fn dashed(a: &str, b: &str) -> String {
    format!("{a}-{b}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn test_pair() {
        assert_eq!(super::pair("tea", "pot"), "tea-pot");
    }

    #[test]
    fn other() {}
}
""",
}
NODE = {
    "package.json": json.dumps({"name": "words", "scripts": {"test": "node --test"}}),
    "words.js": """/** Joins two words with a dash. */
exports.pair = function (a, b) {
  const joined = dashed(a, b);
  return joined;
};

function dashed(a, b) {
  return `${a}-${b}`;
}
""",
    "dist/words.min.js": "exports.pair=(a,b)=>`${a}-${b}`;\n",
    "test/words.test.js": """const { test } = require("node:test");
const assert = require("node:assert");
const words = require("../words");

test("test pair", () => {
  assert.strictEqual(words.pair("tea", "pot"), "tea-pot");
});

test("other", () => {});
""",
}


WORDS = NODE["words.js"].replace("  const joined", "  if (a === b) {\n    return a + 1;\n  }\n  const joined")
TAPE = """const test = require("tape");
const words = require("../words");

test("words", (t) => {
  t.test("joins [two]", (st) => {
    st.equal(words.pair("tea", "pot"), "tea-pot");
    st.end();
  });
  t.test("other", (st) => st.end());
});
"""
MOCHA = """const assert = require("assert");
const words = require("../words");

describe("words", () => {
  it("joins [two]", () => {
    assert.strictEqual(words.pair("tea", "pot"), "tea-pot");
  });
  it("other", () => {});
});
"""


@pytest.mark.parametrize(
    "framework, version, text", [("tape", "4.6.3", TAPE), ("mocha", "10.8.2", MOCHA)], ids=lambda v: v[:5]
)
def test_only_lines_that_a_test_runs_are_changed_and_only_that_test_runs_first(tmp_path, framework, version, text):
    need("node")
    manifest = {"name": "words", "scripts": {"test": f"{framework} test/*.js"}, "devDependencies": {framework: version}}
    repo = Repo(tmp_path / "words")
    repo.commit("Start", {"package.json": json.dumps(manifest), "words.js": WORDS, "test/words.js": text})
    made = generate(repo, "repo_mutate", {"strategies": "operators", "limit": 3})
    assert made.tasks, made.skipped
    assert not any(b"-    return a" in (task / "solution/patch.diff").read_bytes() for task in made.tasks)
    nop, oracle = trial(made.tasks[0]), trial(made.tasks[0], agent="oracle")
    assert nop.tests["test/words.js::words > joins [two]"] == "failed"
    assert "test/words.js::words > other" not in nop.tests
    assert oracle.tests["test/words.js::words > other"] == "passed"
    assert oracle.details["command_resolved"]


@pytest.mark.parametrize(
    "tool, files, command",
    [
        pytest.param("go", GO, "go test ./...", marks=pytest.mark.xdist_group("go")),
        pytest.param("cargo", RUST, "cargo test --lib", marks=pytest.mark.xdist_group("rust")),
        ("node", NODE, "npm test"),
    ],
    ids=["go", "rust", "node"],
)
def test_the_workspace_builds_and_passes_and_holds_no_hidden_test(tmp_path, home, tool, files, command):
    need(tool)
    repo = Repo(tmp_path / "words")
    repo.commit("Start", files)
    for pipeline, gone in (("repo_mutate", "tea-pot"), ("repo_reconstruct", "dashed")):
        for mark in home.cached("environments", "").glob("audit-oracle-*"):
            mark.unlink()
        made = generate(repo, pipeline, {"strategies": "operators", "limit": 3})
        assert made.tasks, made.skipped
        with Rollout(made.tasks[0], sandbox="bubblewrap") as rollout:
            assert "## Reproduction" in rollout.instruction and "tea-pot" not in rollout.instruction
            assert (done := rollout.exec(command)).code == 0, done.stdout + done.stderr
            rollout.write("/tmp/gone", f"tea-pot\n{gone}")
            assert rollout.exec("git grep -F -f /tmp/gone || git ls-files | grep min.js").stdout == ""
            rollout.write("/tmp/gold", (made.tasks[0] / "solution/patch.diff").read_text())
            rollout.exec("git apply /tmp/gold")
            details = rollout.grade().details
        assert (details["reward"], details["p2p_passed"], details["command_resolved"]) == (1, 1, True)
        shares_the_oracle = any(home.cached("environments", "").glob("audit-oracle-*"))
        assert shares_the_oracle == (tool != "cargo")  # a hidden test inside the source makes each tree another
