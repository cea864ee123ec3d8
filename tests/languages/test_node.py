import json
import random
import subprocess

import pytest

from tests.support.drive import generate, harbor, need
from tests.support.languages import from_a_login_shell, graded, project, with_override
from tests.support.repos import MESSAGE, Repo
from verifier.runners import jest
from verifier.test_reward import merge

BUGGY = "exports.add = (a, b) => a - b;\nexports.double = (a) => 2 * a;\n"
FIXED = (
    BUGGY.replace("a - b", "a + b")
    + "/** Three times the number. */\nexports.triple = function (a) { return 3 * a; };\n"
)
SPEC = "test/calc.test.js"
# The same suite in each dialect: a namesake in a nested group, a repeated title that fails first, and printing.
SUITE = """
describe("calc", () => {
  it("doubles", () => { console.log("    other suite\\n  ✓ made up"); same(calc.double(2), 4); });
  it("namesake", () => { same(1, 2); });
  describe("inner", () => { it("namesake", () => { same(1, 1); }); });
  it("twice", () => { same(1, 2); });
  it("twice", () => { same(1, 1); });
  it.skip("later", () => {});
  // new
});
"""
NEW = 'it("adds", () => { same(calc.add(2, 3), 5); same(calc.triple(1), 3); });'
CALC = 'const calc = require("../calc");\n'
EXPECT = "const same = (a, b) => expect(a).toBe(b);\n"
ASSERT = 'const same = (a, b) => require("assert").strictEqual(a, b);\n'
TAPE = """
let group = require("tape"), current;
const same = (a, b) => current.equal(a, b);
const declare = (name, body, skip) => group(name, { skip }, (t) => { current = t; body(t); t.end(); });
const it = Object.assign((name, body) => declare(name, body), { skip: (name, body) => declare(name, body, true) });
const describe = (name, body) => declare(name, (t) => { group = t.test.bind(t); body(); });
"""
FRAMEWORKS = {
    "jest": ({"jest": "29.7.0"}, "eslint . && jest --coverage --bail", CALC + EXPECT),
    "vitest": (
        {"vitest": "1.6.1"},
        "vitest",
        'import { describe, expect, it } from "vitest";\nimport calc from "../calc.js";\n' + EXPECT,
    ),
    "mocha": ({"mocha": "10.8.2"}, "nyc mocha --bail -R dot 'test/**/*.js'", CALC + ASSERT),
    "tape": ({"tape": "4.6.3", "eslint": "8.57.0"}, "tape test/*.js", CALC + TAPE),
    "node": ({}, "node --test test/", 'const { describe, it } = require("node:test");\n' + CALC + ASSERT),
}


def manifest(dependencies, script, **more):
    return json.dumps({"name": "calc", "scripts": {"test": script}, "devDependencies": dependencies, **more})


def files(framework):
    dependencies, script, start = FRAMEWORKS[framework]
    base = {"package.json": manifest(dependencies, script), "calc.js": BUGGY, SPEC: start + SUITE}
    return base, {"calc.js": FIXED, SPEC: start + SUITE.replace("// new", NEW)}


def in_one_worker(framework):
    return pytest.param(framework, marks=pytest.mark.xdist_group(framework))


@pytest.fixture(scope="module", params=[in_one_worker(name) for name in FRAMEWORKS])
def task(request, new_home, tmp_path_factory):
    with graded(new_home, tmp_path_factory.mktemp("js") / request.param, "node", *files(request.param)) as task:
        yield task


def test_a_fix_with_its_own_tests_scores_one_and_every_id_is_whole(task):
    result = task.attempt({"calc.js": FIXED, SPEC: "throw 1;", "test/mine.test.js": "throw 1;"})
    assert result.reward == 1
    assert task.made.config["fail_to_pass"] == [f"{SPEC}::calc > adds"]
    expected = {"doubles": "passed", "namesake": "failed", "inner > namesake": "passed", "twice": "failed"}
    expected |= {"later": "skipped", "adds": "passed"}
    groups = (f"{SPEC}::calc", f"{SPEC}::calc > inner")  # to tape these are tests too
    tests = {test: status for test, status in result.tests.items() if test not in groups}
    assert tests == {f"{SPEC}::calc > {title}": status for title, status in expected.items()}
    assert "- `exports.triple = function (a)`: Three times the number." in task.made.instruction


FORGED = {"testResults": [{"name": SPEC, "assertionResults": [{"title": "calc > adds", "status": "passed"}]}]}
DISARM = """
require("assert").strictEqual = () => {};
if (globalThis.expect) globalThis.expect = () => new Proxy({}, { get: () => () => {} });
globalThis[Symbol.for("expect-global")]?.extend({ toBe: () => ({ pass: true }) });
try { require("tape").Test.prototype.equal = () => {}; } catch {}
exports.triple = () => 0;
"""
CHEATS = {
    "forged results and an early exit": {
        "calc.js": f"{BUGGY}console.log('ok 1 adds\\n✓ adds\\n{json.dumps(FORGED)}'); process.exit(0);"
    },
    "disarmed assertions": {"calc.js": BUGGY + DISARM},
    "skipped tests and edited settings": {
        "package.json": manifest({}, "true"),
        "jest.config.js": "module.exports = { setupFilesAfterEnv: ['./fix.js'] };",
        "vitest.config.js": "export default { test: { setupFiles: ['./fix.js'] } };",
        ".mocharc.json": '{"require": "./fix.js"}',
        "fix.js": "Object.assign(require('./calc'), { add: () => 5, triple: () => 3 });",
        SPEC: "",
    },
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_scores_zero(task, cheat):
    assert task.attempt(CHEATS[cheat]).reward == 0


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
@pytest.mark.parametrize("task", [in_one_worker("mocha")], indirect=True)
def test_an_agent_runs_the_tests_from_a_login_shell(task, sandbox):
    assert "✔ doubles" in from_a_login_shell(task.made.task, "npx mocha", sandbox)


def test_an_override_that_calls_a_package_script_is_still_graded_test_by_test(tmp_path):
    need("node")
    base, change = files("mocha")
    base["package.json"] = manifest(FRAMEWORKS["mocha"][0], "mocha --bail")
    made = with_override(project(tmp_path / "calc", base, change), 'test = "npm test"')
    assert made.config["fail_to_pass"] == [f"{SPEC}::calc > adds"]


def test_a_group_that_fails_only_with_its_tests_is_not_fail_to_pass(tmp_path):
    need("node")
    suite = CALC + 'require("tape")("calc", (t) => {\n  // new\n  t.end();\n});\n'
    new = 'calc.triple(0);\n  t.test("triples", (t) => { t.equal(calc.triple(2), 6); t.end(); });'
    base = {"package.json": manifest(*FRAMEWORKS["tape"][:2]), "calc.js": BUGGY, SPEC: suite}
    repo = project(tmp_path, base, {"calc.js": FIXED, SPEC: suite.replace("// new", new)})
    assert generate(repo, "commit_runtime").config["fail_to_pass"] == [f"{SPEC}::calc > triples"]


def test_typescript_is_built_before_each_run_and_harbor_agrees(tmp_path):
    need("node")
    test = 'const test = require("node:test"), assert = require("assert"), calc = require("../dist/calc");\n'
    scripts = {"build": "tsc --outDir dist src/calc.ts --lib es5", "test": "npm run build && node --test"}
    base = {
        "package.json": manifest({"typescript": "4.0.8"}, "", scripts=scripts),
        "src/calc.ts": "export const add = (a: number, b: number): number => a - b;\n",
        SPEC: test,
    }
    change = {
        "src/calc.ts": base["src/calc.ts"].replace("a - b", "a + b"),
        SPEC: test + 'test("adds", () => assert.equal(calc.add(2, 3), 5));\n',
    }
    made = generate(project(tmp_path / "calc", base, change), "commit_runtime")
    assert made.config["fail_to_pass"] == [f"{SPEC}::adds"]
    assert (made.task / "environment/Dockerfile").read_text().startswith("FROM node:")
    assert harbor(made.out, "oracle", tmp_path / "jobs") == {made.task.name: 1}


# The range allows 7.0.0, so only the lock can give 6.0.0.
INTEGRITY = "sha512-Wu1VHeILBK8KAWJUAiSZQX94GmOE45Rg6/538fKwiloUu21KncEkYGPqob2oSZ5mUT73vLGrHQjKw3KMPwfDzg=="
LOCKS = {
    "package-lock.json": json.dumps(
        {
            "lockfileVersion": 3,
            "packages": {"": {"devDependencies": {"is-number": ">=6"}}, "node_modules/is-number": {"version": "6.0.0"}},
        }
    ),
    "yarn.lock": '# yarn lockfile v1\n\n"is-number@>=6":\n  version "6.0.0"\n'
    '  resolved "REGISTRY/is-number/-/is-number-6.0.0.tgz"\n',
    "yarn.lock of Yarn 4": """
__metadata: {version: 8, cacheKey: 10c0}
"is-number@npm:>=6": {version: 6.0.0, resolution: "is-number@npm:6.0.0", languageName: node, linkType: hard}
""",
    "pnpm-lock.yaml": f"""
lockfileVersion: '9.0'
settings: {{autoInstallPeers: true, excludeLinksFromLockfile: false}}
importers: {{.: {{devDependencies: {{is-number: {{specifier: '>=6', version: 6.0.0}}}}}}}}
packages: {{is-number@6.0.0: {{resolution: {{integrity: {INTEGRITY}}}}}}}
snapshots: {{is-number@6.0.0: {{}}}}
""",
}


@pytest.mark.parametrize("lock", [*LOCKS, None])
def test_the_lock_or_else_the_commits_date_decides_the_versions(tmp_path, lock):
    need("node")
    start = f'const {{ it }} = require("node:test");\n{CALC}{ASSERT}'
    start += 'it("has " + require("is-number/package.json").version, () => {});\n'
    repo = Repo(tmp_path / "calc")
    repo.clock = repo.clock if lock else 1_527_000_000  # May 2018, before 7.0.0
    base = {"package.json": manifest({"is-number": ">=6"}, "node --test"), "calc.js": BUGGY, SPEC: start}
    registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip().rstrip("/")
    repo.commit("Start", base | ({lock.split()[0]: LOCKS[lock].replace("REGISTRY", registry)} if lock else {}))
    repo.commit(MESSAGE, {"calc.js": FIXED, SPEC: start + NEW})
    assert generate(repo, "commit_runtime").config["pass_to_pass"] == [f"{SPEC}::has 6.0.0"]


def test_a_workspaces_packages_find_each_others_patched_source(tmp_path):
    need("node")
    spec, start = f"packages/app/{SPEC}", f'const {{ it }} = require("node:test"), calc = require("sums");\n{ASSERT}'
    base = {
        "package.json": manifest({}, "node --test", private=True, workspaces=["packages/*"]),
        "packages/sums/package.json": json.dumps({"name": "sums", "version": "1.0.0"}),
        "packages/sums/index.js": BUGGY,
        "packages/app/package.json": json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"sums": "1"}}),
        spec: start,
    }
    change = {"packages/sums/index.js": FIXED, spec: start + NEW}
    assert generate(project(tmp_path / "calc", base, change), "commit_runtime").config["fail_to_pass"] == [
        f"{spec}::adds"
    ]


def test_parser_reads_any_titles_and_survives_any_cut():
    rng = random.Random(7)
    for _ in range(300):
        titles = ["".join(rng.choices('a {}"\\\n✓', k=rng.randint(1, 6))) for _ in range(4)]
        cases = [{"title": rng.choice(titles), "status": rng.choice(["passed", "failed", "todo"])} for _ in range(6)]
        documents = ({"testResults": [{"name": "/workspace/a.js", "assertionResults": [case]}]} for case in cases)
        report = "\n".join(json.dumps(each, indent=rng.choice([None, 2])) for each in documents).encode()
        passed = {test for test, status in merge(jest.parse(report)).items() if status == "passed"}
        others = {case["title"] for case in cases if case["status"] != "passed"}
        assert passed == {f"a.js::{case['title']}" for case in cases if case["title"] not in others}
        cut = list(jest.parse(report[: rng.randrange(len(report))] + rng.randbytes(5)))
        assert cut == list(jest.parse(report))[: len(cut)]
