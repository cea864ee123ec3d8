"""The marts' figures, against the same figures worked out here."""

import inspect
import json
import random
import statistics
import uuid
from collections import Counter

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import read_files
from r2e_assets.datasets.reverify import reverify
from r2e_assets.sandbox.bubblewrap import FolderImage
from r2e_assets.tasks.identity import harbor_digest
from r2e_assets.warehouse.ingest import ingest
from r2e_assets.warehouse.sql_models import load_models
from tests.support.drive import generate, sql
from tests.support.loopback import serving
from tests.support.repos import NEW_TESTS, calc_repo
from tests.verifier.test_diff_reward import hunk
from verifier.diff_reward import score

TAKES_TURNS = """
import pytest

def test_flaky():
    turn = open("/opt/env/turn").read()
    if turn == "skip":
        pytest.skip()
    assert turn == "pass"
"""
FLAKY, BROKEN = "tests/test_calc.py::test_flaky", "tests/test_calc.py::test_broken"


def harbor_trial(job, task, reward, agent="claude-code", model="m1", error=None, **files):
    """A trial's folder as Harbor leaves it; test_demo.py reads real ones."""
    folder = job / uuid.uuid4().hex
    (folder / "verifier").mkdir(parents=True)
    result = {
        "id": folder.name,
        "trial_name": folder.name,
        "task_name": f"local/{task.name}",
        "task_id": {"path": str(task)},
        "agent_info": {"name": agent, "model_info": {"name": model}},
        "agent_result": {"cost_usd": 0.25, "n_input_tokens": 10},
        "verifier_result": None if error else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error, "exception_message": "too slow"},
        "started_at": "2027-01-02T10:00:00Z",
        "finished_at": "2027-01-02T10:00:30Z",
    }
    (folder / "result.json").write_text(json.dumps(result))
    (folder / "lock.json").write_text(json.dumps({"task": {"digest": harbor_digest(read_files(task))}}))
    for name, content in files.items():
        (
            folder
            / "verifier"
            / {"details": "reward-details.json", "result": "result.json", "reason": "reason.txt"}[name]
        ).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


@pytest.mark.parametrize("always_failing", [True, False])
def test_a_flaky_and_a_failing_test_show_in_the_rates(tmp_path, home, always_failing, monkeypatch):
    """The sandbox keeps no state, so the flaky test is told its turn through a file in its environment."""
    tests = NEW_TESTS + TAKES_TURNS
    tests += "def test_broken():\n    assert False\n" * always_failing
    # Before, 2 after, then 3 × (oracle, nop). In the runs that check the graded tests, and the audit, it skips.
    turns = ["pass", "pass", "fail", "pass", "pass", "fail", "fail", "pass", "pass"]
    upcoming, run = iter(turns), FolderImage.run

    def run_in_turn(image, script, seconds, files=None, *args, **kwargs):
        if "/tests/test.sh" in (files or {}):
            callers = {frame.function for frame in inspect.stack(0)}
            is_counted = callers.isdisjoint({"passing_alone", "with_decoys", "show", "findings"})
            files = {**files, "/opt/env/turn": next(upcoming).encode() if is_counted else b"skip"}
        return run(image, script, seconds, files, *args, **kwargs)

    monkeypatch.setattr(FolderImage, "run", run_in_turn)
    monkeypatch.setattr("r2e_assets.tasks.warm.warm_runner_files", lambda runner, kind: {})
    made = generate(calc_repo(tmp_path, change={"tests/test_calc.py": tests}), "commit_runtime")
    assert FLAKY not in made.config["fail_to_pass"] + made.config["pass_to_pass"]
    for _ in range(2):
        reverify(home, made.out, "bubblewrap", 1)

    oracle, gold, base = turns[3::2], turns[1:3] + turns[3::2], turns[:1] + turns[4::2]
    clean = 0 if always_failing else oracle.count("pass") / 3
    rates = sql("SELECT agent, trials, resolved_rate, command_resolved_rate, gap FROM resolution_rates ORDER BY 1")
    assert [tuple(row.values()) for row in rates] == [("nop", 3, 0, 0, 0), ("oracle", 3, 1, clean, 1 - clean)]
    flaky = sql("SELECT test, code, passes, failures FROM flaky_tests ORDER BY code")
    assert [tuple(row.values()) for row in flaky] == [
        (FLAKY, code, runs.count("pass"), runs.count("fail")) for code, runs in (("base", base), ("gold", gold))
    ]
    untracked = sql("SELECT test, trials, is_flaky FROM untracked_failures ORDER BY test")
    assert [tuple(row.values()) for row in untracked] == [(BROKEN, 3, False)] * always_failing + [
        (FLAKY, oracle.count("fail"), True)
    ]
    assert sql("SELECT is_strict FROM tasks") == [{"is_strict": False}]


def test_diff_analytics_match_the_verifiers_own_arithmetic(tmp_path, home):
    task, rng = generate(calc_repo(tmp_path / "calc"), "pr_diff").task, random.Random(7)
    oracle = (task / "tests/oracle.patch").read_bytes()
    heavy = {
        "R2E_W_SIZE": "0.05",
        "R2E_W_FILE": "0.10",
        "R2E_W_REGION": "0.15",
        "R2E_W_SIM": "0.40",
        "R2E_W_JUDGE": "0.30",
    }
    scored, expected = [], {}
    with serving(lambda request: (200, {"choices": [{"message": {"content": reply}}]})) as server:
        for _ in range(30):
            reply = rng.choice(['{"score": 0.2}', '{"score": 0.9}', "unsure"])
            env = rng.choice([{}, {"R2E_JUDGE_ENDPOINT": server.url, "R2E_JUDGE_MODEL": "m"}])
            lines = rng.choices(["-    return a - b", "+x", "+y"], k=rng.choice([1, 5, 90]))
            guess = hunk(*lines, path=rng.choice(["calc.py", "other.py"]), start=rng.choice([3, 90]))
            scored.append(score(oracle, guess, env=env))
            folder = harbor_trial(tmp_path / "job", task, scored[-1]["final_reward"], details=scored[-1])
            expected[folder.name] = score(oracle, guess, env=env | heavy)["final_reward"]
    ingest(home, tmp_path / "job")
    rows = sql(
        "SELECT trial_id, reweighted_reward FROM reweighted_rewards WHERE weight_set = 'similarity_heavy' AND "
        "model = 'm1'"
    )
    assert dict(row.values() for row in rows) == pytest.approx(expected, abs=1e-5)
    size, similarity = ([each["components"][name] for each in scored] for name in ("size_sanity", "similarity"))
    (row,) = sql("SELECT trials, mean, stddev, corr_similarity FROM diff_components WHERE component = 'size_sanity'")
    assert list(row.values()) == pytest.approx(
        [30, statistics.mean(size), statistics.pstdev(size), statistics.correlation(size, similarity)]
    )
    statuses = Counter(each["judge_status"] for each in scored) + Counter(["skipped", "empty_predicted"])
    assert dict(row.values() for row in sql("SELECT judge_status, rate FROM judge_status_rates")) == {
        name: count / 32 for name, count in statuses.items()
    }
    assert sql("SELECT bool_and(calibrated_reward = reward) AS equal FROM diff_rewards") == [{"equal": True}]


def test_ingest_is_idempotent_and_tells_errors_from_zeros(tmp_path, home):
    task, job = generate(calc_repo(tmp_path / "calc"), "pr_diff").task, tmp_path / "job"
    for reward, model in [(1, "m1"), (0, "m1"), (0, "m2")]:
        harbor_trial(job, task, reward, model=model)
    harbor_trial(job, task, None, error="VerifierTimeoutError")
    aborted = harbor_trial(job, task, 1, model="m2")
    finished = (aborted / "result.json").read_text()
    (aborted / "result.json").write_text(finished[:50])
    (aborted / "trial.log").touch()
    assert ingest(home, job) == Counter(new=4, unfinished=1)
    assert ingest(home, job) == Counter(known=4, unfinished=1)
    rates = sql("SELECT model, trials, solve_rate, is_informative FROM solve_rates ORDER BY model")
    assert [tuple(row.values()) for row in rates] == [("m1", 2, 0.5, True), ("m2", 1, 0, False)]
    assert sql("SELECT reward, error FROM trials WHERE is_error") == [
        {"reward": None, "error": "VerifierTimeoutError: too slow"}
    ]
    (aborted / "result.json").write_text(finished)
    assert ingest(home, job) == Counter(new=1, known=4)
    with pytest.raises(UserError, match="no Harbor trials"):
        ingest(home, tmp_path / "calc")


def test_an_edited_task_does_not_pass_for_the_verified_one(tmp_path, home):
    task = generate(calc_repo(tmp_path / "calc"), "pr_diff").task
    (task / "instruction.md").write_text("Here is the answer.")
    harbor_trial(tmp_path / "job", task, 1)
    assert ingest(home, tmp_path / "job") == Counter(new=1, foreign=1)
    assert sql("SELECT repo, content_hash FROM trials WHERE origin = 'harbor'") == [
        {"repo": "local/calc", "content_hash": None}
    ]


def test_repo2rlenvs_results_in_all_their_forms(tmp_path, home):
    task, job = tmp_path / "a__b-1", tmp_path / "job"
    task.mkdir()
    (task / "task.toml").write_text('[metadata.repo2env]\nrepo = "a/b"\npipeline = "pr_runtime"\n')
    harbor_trial(
        job,
        task,
        1,
        model="1",
        details={"resolved": False, "command_resolved": True, "parse_status": "fallback_exitcode", "exit_code": "x"},
    )
    harbor_trial(job, task, 1, model="2", result={"passed": True, "returncode": 0, "statuses": {"t": "PASSED"}})
    harbor_trial(job, task, 0, model="3", reason="protected source was changed\n")
    harbor_trial(job, task, 0.5, model="4", result={"score": 0.5, "accuracy": 0.75})
    ingest(home, job)
    rows = sql(
        "SELECT resolved, command_resolved, exit_code, details ->> 'reason' AS why, "
        "details ->> 'accuracy' FROM trials WHERE repo = 'a/b' ORDER BY model"
    )
    assert [tuple(row.values()) for row in rows] == [
        (False, False, None, None, None),
        (True, None, 0, None, None),
        (False, None, None, "protected source was changed", None),
        (None, None, None, None, "0.75"),
    ]


def test_every_model_is_described_and_every_mart_has_repo_and_pipeline(home):
    columns = {row["name"]: row["column_names"] for row in sql("SHOW ALL TABLES") if row["schema"] == "main"}
    for model in load_models(home):
        assert model.description
        assert model.group != "marts" or {"repo", "pipeline"} <= set(columns[model.name])


def test_adding_a_file_adds_a_model_in_the_right_order(home):
    home.models.mkdir()
    (home.models / "a_last.sql").write_bytes(
        b"\xef\xbb\xbf-- Mine.\r\n-- check some: n > 0\r\nWITH tasks AS (FROM z_first) SELECT * FROM tasks;\r\n"
    )
    (home.models / "z_first.sql").write_text("SELECT count(*) AS n FROM trials")
    last = next(model for model in load_models(home) if model.name == "a_last")
    assert (last.description, last.models, sql("FROM a_last")) == ("Mine.", {"z_first"}, [{"n": 0}])
    assert list(sql(last.checks["some"])[0].values()) == [1]
    (home.models / "z_first.sql").write_text("FROM a_last")
    with pytest.raises(UserError, match="circle"):
        sql("FROM a_last")
