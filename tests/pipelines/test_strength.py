"""How many wrong fixes a task's tests catch."""

import pytest

from r2e_assets.tasks.read import Task
from tests.support.drive import cli, generate, need, refusal, sql, trial
from tests.support.languages import project
from tests.support.repos import BUGGY, OLD_TESTS, calc_repo

ON = {"strength": True}
CLAMP = "\n\ndef clamp(a):\n    if a < 0:\n        return 0\n    return a\n"
CAPPED = CLAMP.replace("    return a\n", "    if a > 9:\n        return 9\n    return a\n")


def clamping(path, *claims, base=None):
    test = "\n\ndef test_clamp():\n" + "".join(f"    {claim}\n" for claim in claims)
    change = {"calc.py": BUGGY + CAPPED, "tests/test_calc.py": OLD_TESTS + test}
    return calc_repo(path, {"calc.py": BUGGY + CLAMP, **(base or {})}, change)


def test_survivors_are_paid_in_full_and_select_goes_by_strength(tmp_path):
    repo = clamping(tmp_path / "calc", "assert calc.clamp(20) == 9", "assert calc.clamp(-1) == 0")
    made = generate(repo, "commit_runtime", ON)
    (task,), survivors = sql("SELECT strength, variants FROM tasks"), sql("FROM survivors")
    assert task["strength"] == pytest.approx(1 - len(survivors) / task["variants"], abs=1e-6)
    assert Task.read(made.task).meta["reward_calibration"]["strength"] == task["strength"]
    (always,) = (each for each in survivors if each["operator"] == "force_condition")
    assert (always["path"], always["line"], always["diff"]) == ("calc.py", 15, "-    if a > 9:\n+    if True:")
    assert trial(made.task, repo.patch({"calc.py": BUGGY + CAPPED.replace("a > 9", "True")})).reward == 1

    assert "1 tasks" in cli("select", "--out", tmp_path / "some", "--min-strength", task["strength"]).stdout
    assert "no verified task" in refusal("select", "--out", tmp_path / "none", "--min-strength", "0.99")
    assert "from 0 to 1" in cli("select", "--out", tmp_path / "none", "--min-strength", "80", status=2).stderr


@pytest.mark.parametrize(("p2p", "survives"), [("covering", False), ("touched", True)])
def test_a_guard_in_another_file_counts_as_it_does_in_the_reward(tmp_path, p2p, survives):
    other = {"tests/test_other.py": "import calc\n\n\ndef test_small():\n    assert calc.clamp(3) == 3\n"}
    repo = clamping(tmp_path, "assert calc.clamp(20) == 9", "assert calc.clamp(-1) == 0", base=other)
    assert generate(repo, "commit_runtime", ON | {"p2p": p2p}).task
    assert bool(sql("FROM survivors WHERE operator = 'force_condition'")) == survives


@pytest.mark.parametrize(
    ("claims", "body"),
    [
        (["assert calc.clamp(20) == 9"], "return 9"),
        (["assert calc.clamp(20) != 20"], "do nothing"),
    ],
)
def test_a_task_that_a_constant_or_a_stub_passes_is_dropped(tmp_path, claims, body):
    assert generate(clamping(tmp_path, *claims), "commit_runtime", ON).skipped["constant_passes"] == 1
    assert body in sql("SELECT detail FROM stg_stage_items WHERE reason = 'constant_passes'")[0]["detail"]


def test_a_task_that_raising_for_every_input_passes_is_dropped(tmp_path):
    source = BUGGY + CLAMP.replace("return 0", "raise ValueError('too low')")
    test = (
        "import pytest\n"
        + OLD_TESTS
        + "\n\ndef test_low():\n    with pytest.raises(ValueError):\n        calc.clamp(-1)\n"
    )
    repo = calc_repo(tmp_path, {"calc.py": BUGGY + CLAMP}, {"calc.py": source, "tests/test_calc.py": test})
    assert generate(repo, "commit_runtime", ON).skipped["constant_passes"] == 1


def test_a_fix_that_is_a_constant_is_kept(tmp_path):
    source, test = (
        BUGGY + "\n\ndef limit():\n    return 1\n",
        OLD_TESTS + "\n\ndef test_limit():\n    assert calc.limit() == 5\n",
    )
    repo = calc_repo(tmp_path, {"calc.py": source}, {"calc.py": source.replace("1", "5"), "tests/test_calc.py": test})
    assert generate(repo, "commit_runtime", ON).task
    assert sql("SELECT strength FROM tasks") == [{"strength": 1}]


def test_a_language_without_a_warm_runner_has_a_strength_and_a_reproduction(tmp_path):
    need("node")
    source = "exports.label = (name) => {\n  return name;\n};\n"
    fixed = source.replace("  return name", "  if (name.length > 40) return '';\n  return name.trim()")
    head = (
        "const { test } = require('node:test');\nconst assert = require('assert');\nconst { label } = require('..');\n"
    )
    old = head + "test('keeps a name', () => {\n  assert.strictEqual(label('ab'), 'ab');\n});\n"
    new = old + "test('trims a name', () => {\n  assert.strictEqual(label(' walrus '), 'walrus');\n});\n"
    base = {
        "package.json": '{"name": "calc", "scripts": {"test": "node --test"}}',
        "index.js": source,
        "test/a.js": old,
    }
    made = generate(
        project(tmp_path, base, {"index.js": fixed, "test/a.js": new}), "commit_runtime", ON | {"max_variants": 6}
    )
    assert 0 < sql("SELECT strength FROM tasks")[0]["strength"] < 1
    assert "test/reproduction.js" in made.instruction
    assert "walrus" not in made.instruction
