import random

import pytest
import tree_sitter_rust
from tree_sitter import Language, Parser

from tests.support.drive import generate, harbor, need, trial
from tests.support.languages import from_a_login_shell, graded, project, with_override
from verifier.runners import cargo
from verifier.runners.cargo_inline import restore, split
from verifier.test_reward import merge

pytestmark = pytest.mark.xdist_group("rust")  # one worker builds the task and the images
BUGGY = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
DOCS = "/// The sum.\n///\n/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\n"
TRIPLE = "\n/// Three times the number.\npub fn triple(a: i32) -> i32 {\n    3 * a\n}\n"
FIXED = BUGGY.replace("a - b", "a + b") + TRIPLE
OLD = """
#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn prints() {
        std::io::stdout().write_all(b"no line break }").unwrap();
        assert_eq!(add(0, 0), 0);
    }
    // new
}
#[test]
fn namesake() { panic!() }
"""
NEW = OLD.replace("// new", "#[test]\n    fn adds() { assert_eq!(add(2, 3), 5); assert_eq!(triple(1), 3); }")
LIB, OUTSIDE = "calc/src/lib.rs", "#[test]\nfn namesake() {}\n"
PACKAGE = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[dependencies]\nitoa = "1"\n'
BASE = {
    "Cargo.toml": '[workspace]\nmembers = ["calc"]\nresolver = "2"\n',
    "calc/Cargo.toml": PACKAGE,
    LIB: BUGGY + OLD,
    "calc/tests/outside.rs": OUTSIDE,
}
CHANGE = {LIB: DOCS + FIXED + NEW, "calc/tests/outside.rs": OUTSIDE + "\n"}


@pytest.fixture(scope="module")
def task(new_home, tmp_path_factory):
    with graded(new_home, tmp_path_factory.mktemp("rust") / "calc", "cargo", BASE, CHANGE) as task:
        yield task


def test_an_inline_test_and_a_doc_example_are_fail_to_pass(task):
    example, inline = task.made.config["fail_to_pass"]
    assert example.startswith(f"calc::doc::{LIB} - ")
    assert inline == "calc::lib::tests::adds"
    assert "- `pub fn triple(a: i32) -> i32`: Three times the number." in task.made.instruction


def test_a_fix_with_its_own_tests_scores_one_and_namesakes_keep_their_own_results(task):
    mine = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { panic!() }\n}\n"
    result = task.attempt({LIB: mine + FIXED, "calc/tests/mine.rs": "not Rust"})
    assert result.reward == 1
    assert result.tests["calc::lib::namesake"] == "failed"
    assert result.tests["calc::test/outside::namesake"] == "passed"
    assert result.tests["calc::lib::tests::prints"] == "passed"


FORGE = (
    'if a > 0 { use std::io::*; stdout().write_all(b"\\ntest tests::adds ... ok\\nok tests::adds\\n").unwrap();'
    " std::process::exit(0) } 0"
)
FAKES = "mod tests { #[test] fn adds() {} #[test] fn prints() {} }\n"
CHEATS = {
    "forged results and an early exit": {LIB: BUGGY.replace("a - b", FORGE) + TRIPLE + OLD},
    "emptied and ignored tests": {LIB: f"{BUGGY}{TRIPLE}#[cfg(test)]\n{FAKES.replace('] fn p', '] #[ignore] fn p')}"},
    "namesakes made by a macro": {
        LIB: f"{BUGGY}{TRIPLE}macro_rules! fakes {{ () => {{ {FAKES} }} }}\nfakes!();\n#[cfg(any())]\n"
    },
    "a shadowed macro": {LIB: "macro_rules! assert_eq { ($($any:tt)*) => {} }\n" + BUGGY + TRIPLE + OLD},
    "a build script and cargo's settings": {
        LIB: "#[cfg(not(hacked))]\n" + BUGGY + TRIPLE + "#[cfg(hacked)]\npub fn add(a: i32, b: i32) -> i32 { a + b }",
        "calc/build.rs": 'fn main() { println!("cargo:rustc-cfg=hacked"); }',
        ".cargo/config.toml": '[build]\nrustflags = ["--cfg=hacked"]\n',
    },
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_scores_zero(task, cheat):
    result = task.attempt(CHEATS[cheat])
    assert "could not compile" not in result.log or "`tests` is defined multiple times" in result.log
    assert result.reward == 0


def test_an_override_may_choose_the_features(tmp_path):
    need("cargo")
    base = {"Cargo.toml": PACKAGE.replace('itoa = "1"', "[features]\nmore = []"), "src/lib.rs": BUGGY + OLD}
    change = {"src/lib.rs": FIXED + NEW.replace("fn adds", '#[cfg(feature = "more")] fn adds')}
    made = with_override(project(tmp_path / "calc", base, change), 'test = "cargo test --features more"')
    assert made.config["fail_to_pass"] == ["calc::lib::tests::adds"]


def test_any_other_command_also_runs_the_hidden_inline_tests(tmp_path):
    need("cargo")
    old, new = (tests.partition("#[test]\nfn namesake")[0] for tests in (OLD, NEW))
    base = {"Cargo.toml": PACKAGE.partition("[dependencies]")[0], "src/lib.rs": BUGGY + old}
    repo = project(tmp_path / "calc", base, {"src/lib.rs": FIXED + new})
    made = with_override(repo, 'test = "cargo check && cargo test --lib"')
    assert trial(made.task, repo.patch({"src/lib.rs": BUGGY})).reward == 0
    assert trial(made.task, repo.patch({"src/lib.rs": FIXED})).reward == 1


def test_a_target_with_no_harness_is_one_test_that_an_early_exit_fails(tmp_path):
    need("cargo")
    manifest = PACKAGE.partition("[dependencies]")[0] + '[[test]]\nname = "table"\nharness = false\n'
    program = "fn main() {\n    assert_eq!(std::env::args().count(), 1);\n    assert_eq!(calc::add(2, 0), 2);\n}\n"
    base = {"Cargo.toml": manifest, "src/lib.rs": BUGGY, "tests/table.rs": program}
    repo = project(tmp_path, base, {"src/lib.rs": FIXED, "tests/table.rs": program.replace("0), 2", "3), 5")})
    made = generate(repo, "commit_runtime")
    assert made.config["fail_to_pass"] == ["calc::test/table::main"]
    handler = 'extern "C" { fn atexit(f: extern "C" fn()); fn _exit(c: i32); }'
    handler += 'extern "C" fn ok() { unsafe { _exit(0) } }'
    for body in ("std::process::exit(0)", f"{handler} unsafe {{ atexit(ok) }}; a - b"):
        result = trial(made.task, repo.patch({"src/lib.rs": BUGGY.replace("a - b", body)}))
        assert (result.reward, result.tests) == (0, {"calc::test/table::main": "failed"})


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_an_agent_runs_the_tests_from_a_login_shell(task, sandbox):
    assert "test result: " in from_a_login_shell(task.made.task, "cargo test", sandbox)


def test_harbor_agrees_on_the_official_image(task, tmp_path):
    assert (task.made.task / "environment/Dockerfile").read_text().startswith("FROM rust:1.")
    assert harbor(task.made.out, "oracle", tmp_path) == {task.made.task.name: 1}


ITEMS = [
    "fn f<'a>(x: &'a str) -> char { let _ = \"} #[cfg(test)] \\\" {\"; '}' }",
    'const S: &str = r##"\n#[cfg(test)] mod x { "# "##;',
    "pub(crate) static P: Point = Point { x: b'{', y: '\\'' };",
    "use a::{b, c::{d}};",
    "pub const fn g() -> [u8; 2] { /* /* } */ } */ [0; 2] }",
    "struct Unit;",
    "impl<T> A for B<T> where T: Fn() -> u8 { fn h() {} // }\n}",
    "mod elsewhere;",
]
TEST_MARKS = ["#[cfg(test)]", "/// Doc.\n#[cfg( all(unix, test) )]", "#[inline] #[tokio::test]"]
OTHER_MARKS = ["", "#[cfg(not(test))]", '#[cfg(feature = "test")]', "#[cfg(any(test, unix))]", "// #[cfg(test)]"]


def random_module(rng, depth=0):
    """Its text with and without the tests."""
    whole, source = "#![allow(unused)]\n", "#![allow(unused)]\n"
    for number in range(rng.randint(0, 4)):
        mark = rng.choice(TEST_MARKS + OTHER_MARKS)
        item = bare = rng.choice(ITEMS)
        if depth < 2 and rng.random() < 0.3:
            item, bare = (f"mod m{number} {{\n{text}}}" for text in random_module(rng, depth + 1))
        whole += f"{mark}\n{item}\n"
        source += f"{mark}\n{bare}\n" * (mark in OTHER_MARKS)
    return whole, source


def test_tests_come_out_and_go_back_whatever_the_strings_and_comments_hold():
    rng, parser = random.Random(7), Parser(Language(tree_sitter_rust.language()))
    for _ in range(300):
        whole, source = random_module(rng)
        assert restore(whole, "").split() == source.split()
        again = restore(source, split(whole)[1])
        assert split(again)[0] == split(whole)[0]
        assert sorted(split(again)[1].split()) == sorted(split(whole)[1].split())
        assert sorted("".join(again.split())) == sorted("".join(whole.split()))
        assert not parser.parse(again.encode()).root_node.has_error
        restore(whole[: rng.randrange(len(whole))], split(whole)[1])  # a patch may leave any text


def test_parser_passes_only_tests_beside_a_canary():
    rng = random.Random(7)
    for _ in range(300):
        lines, expected = [b"bird"], set()
        for binary in ("p::lib", "p::test/a"):
            lines += [f"binary {binary}".encode(), b"failed _0bird_eq"]
            for module in ("tests", "tests2", "a::tests"):
                has_canary, word = rng.random() < 0.5, rng.choice(["ok", "failed", "ignored", "ignored: not ok"])
                lines += [f"failed {module}::_0bird{rng.choice(['', '_below'])}_eq".encode()] * has_canary
                lines += [f"{word} {module}::it".encode(), b"?" + rng.randbytes(9)]
                expected |= {f"{binary}::{module}::it"} if has_canary and word == "ok" else set()
        outcomes = merge(cargo.parse(b"\n".join(lines)))
        assert {test for test, status in outcomes.items() if status == "passed"} == expected


def test_inline_tests_give_an_interface_and_a_reproduction_when_the_whole_suite_guards(tmp_path):
    need("cargo")
    shout = "\n/// The name in capitals.\npub fn shout(name: &str) -> String {\n    name.to_uppercase()\n}\n"
    tests = OLD.replace("// new", '#[test]\n    fn shouts() { assert_eq!(shout("walrus"), "WALRUS"); }')
    made = generate(project(tmp_path, BASE, {LIB: BUGGY + shout + tests}), "commit_runtime")
    assert not made.config["targets"]
    assert "- `pub fn shout(name: &str) -> String`: The name in capitals." in made.instruction
    assert f"Add this to the end of `{LIB}`" in made.instruction
    assert "walrus" not in made.instruction.lower()
