"""Both pipelines in Go, Rust and JavaScript. There the gate runs each task's own oracle."""

import json

import pytest

from r2e_assets.rollouts import Rollout
from tests.support.drive import generate, need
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


@pytest.mark.parametrize(
    "tool, files, command",
    [
        pytest.param("go", GO, "go test ./...", marks=pytest.mark.xdist_group("go")),
        pytest.param("cargo", RUST, "cargo test --lib", marks=pytest.mark.xdist_group("rust")),
        ("node", NODE, "npm test"),
    ],
    ids=["go", "rust", "node"],
)
def test_the_workspace_builds_and_passes_and_holds_no_hidden_test(tmp_path, tool, files, command):
    need(tool)
    repo = Repo(tmp_path / "words")
    repo.commit("Start", files)
    for pipeline, gone in (("repo_mutate", "tea-pot"), ("repo_reconstruct", "dashed")):
        made = generate(repo, pipeline, {"strategies": "operators", "limit": 2})
        assert made.tasks, made.skipped
        with Rollout(made.tasks[0], sandbox="bubblewrap") as rollout:
            assert "## Reproduction" in rollout.instruction and "tea-pot" not in rollout.instruction
            assert (done := rollout.exec(command)).code == 0, done.stdout + done.stderr
            rollout.write("/tmp/gone", f"tea-pot\n{gone}")
            assert rollout.exec("git grep -F -f /tmp/gone || git ls-files | grep min.js").stdout == ""
