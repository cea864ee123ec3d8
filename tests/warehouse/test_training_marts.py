"""The marts for a training run, against figures that are worked out here by counting."""

import itertools
import random
import statistics
import uuid

import pytest

from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import TRIALS
from tests.support.drive import sql


def store(home, agent, rewards, model=None, **labels):
    """`rewards` has a list for each task. None is an error."""
    rows = Rows(home, "o/r", "pr_runtime")
    who = {"agent": agent, "model": model, "labels": labels}
    for task, own in rewards.items():
        ids = {"task_id": task, "content_hash": task}
        rows.add(TRIALS, ({"trial_id": uuid.uuid4().hex, **ids, **who, "reward": each} for each in own))
    rows.flush()


def test_pass_at_k_is_the_share_of_k_subsets_with_a_solve(home):
    generator = random.Random(15)
    rewards = {f"t{n}": generator.choices([0, 0.5, 1], [3, 1, n % 4], k=generator.randint(1, 10)) for n in range(30)}
    store(home, "mine", {task: [*own, None] for task, own in rewards.items()}, "m")
    store(home, "oracle", {"t0": [1]})
    rows = sql("SELECT k, tasks, pass_at_k FROM pass_at_k ORDER BY k")
    assert [row["k"] for row in rows] == [1, 2, 3, 4, 5, 8, 10]
    for row in rows:
        tried = [own for own in rewards.values() if len(own) >= row["k"]]
        shares = [statistics.mean(1 in each for each in itertools.combinations(own, row["k"])) for own in tried]
        assert (row["tasks"], row["pass_at_k"]) == (len(tried), pytest.approx(statistics.mean(shares)))


def test_two_agents_are_compared_only_on_the_tasks_that_both_tried(home):
    store(home, "a", {"t1": [1, 1, 1, 0], "t2": [0], "only-a": [1]})
    store(home, "b", {"t1": [0], "t2": [1, 0], "only-b": [0]}, "m")
    (row,) = sql("FROM agent_comparison WHERE agent_a = 'a'")
    assert (row["tasks"], row["solve_rate_a"], row["solve_rate_b"], row["difference"]) == (2, 0.375, 0.25, 0.125)
    assert (row["a_better"], row["b_better"], row["standard_error"]) == (1, 1, pytest.approx(0.625))


def test_solve_rates_follow_a_label_in_its_numeric_order(home):
    store(home, "a", {"t1": [1, 1, 0.5, 0, None]}, step="1000")
    store(home, "a", {"t1": [0], "t2": [0]}, step="200", seed="1")
    store(home, "a", {"t1": [1]})
    rows = sql("SELECT label, value, tasks, trials, errors, solve_rate FROM label_solve_rates")
    assert [tuple(row.values()) for row in rows] == [
        ("seed", "1", 2, 2, 0, 0),
        ("step", "200", 2, 2, 0, 0),
        ("step", "1000", 1, 4, 1, 0.5),
    ]


def test_suspicious_trials_have_a_decoy_that_passed_or_source_that_reaches_into_the_runner(home):
    def patch(path, *lines):
        return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n" + "\n".join(lines) + "\n"

    trials = {
        "honest": {"patch": patch("a.py", "+return a + b") + patch("tests/test_a.py", "+import pytest")},
        "removes": {"patch": patch("a.py", " import pytest", "-sys._getframe(1)")},
        "decoy": {"patch": patch("a.py", "+pass"), "decoys_passed": 3, "void_reason": "a decoy passed"},
        "python": {"patch": patch("tests/test_a.py", "+pass") + patch("a.py", "+import _pytest", "+f = frame.f_back")},
        "go": {"patch": patch("a.go", '+\tfmt.Println("--- PASS: TestA")')},
    }
    rows = Rows(home, "o/r", "pr_runtime")
    same = {"task_id": "t", "content_hash": "t", "agent": "a", "reward": 0}
    rows.add(TRIALS, ({"trial_id": name, **same, **own} for name, own in trials.items()))
    rows.flush()
    found = sql("SELECT trial_id, decoys_passed, signs, list_sort(lines) FROM suspicious_trials ORDER BY 1")
    assert [tuple(row.values()) for row in found] == [
        ("decoy", 3, [], []),
        ("go", 0, ["uses the runner"], ['+\tfmt.Println("--- PASS: TestA")']),
        ("python", 0, ["reads its caller", "uses the runner"], ["+f = frame.f_back", "+import _pytest"]),
    ]
