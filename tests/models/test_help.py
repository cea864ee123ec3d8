"""What --llm adds to the mining pipelines."""

import tomllib

import pytest

from tests.support.drive import generate, sql
from tests.support.model import Ended, model, prompt_of
from tests.support.repos import FIXED, Repo, calc_repo

THIN = "Fix add (#7)"
BODY = (
    "When I ask `calc.add` for the total of two numbers, I get their difference. With two and three as the terms it"
    " gives minus one, but both should count, and it should return five."
)
ISSUE = {"changed_line": "return a - b", "title": "Sums come out as differences", "body": BODY}
REPAIR = {"version": "", "system_packages": [], "requirements": [], "env": [], "install": ""}
NEEDS_A_VARIABLE = {"tests/conftest.py": "import os\n\nos.environ['CALC_MODE']\n"}


@pytest.mark.parametrize("pipeline", ["pr_diff", "commit_runtime"])
def test_a_thin_instruction_is_rewritten_and_its_cost_recorded(tmp_path, pipeline):
    repo = calc_repo(tmp_path, message=THIN)
    with model([ISSUE]) as server:
        made = generate(repo, pipeline, **server.settings)
    assert made.instruction.startswith(f"# {ISSUE['title']}\n\n{BODY}")
    assert sql("SELECT task_id, calls, input_tokens, output_tokens, cost_usd FROM model_costs") == [
        {"task_id": made.task.name, "calls": 1, "input_tokens": 1000, "output_tokens": 200, "cost_usd": 0.002}
    ]


@pytest.mark.parametrize("tells, calls", [("", 0), (" Keep the result in total_of_both_terms.", 1)])
def test_only_a_revealing_instruction_of_good_length_is_rewritten(tmp_path, tells, calls):
    with model([ISSUE]) as server:
        made = generate(calc_repo(tmp_path, message=f"Mend sums (#7)\n\n{BODY}{tells}"), "pr_diff", **server.settings)
    assert len(server.requests) == calls
    assert "total_of_both_terms" not in made.instruction


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"body": f"{BODY}\n\ntotal_of_both_terms = a + b"}, "model_text_leaks"),
        ({"body": f"{BODY} Use total_of_both_terms."}, "model_text_leaks"),
        ({"body": "It is wrong. " * 20}, "model_invalid_reply"),
        ({"changed_line": "a line from elsewhere"}, "model_invalid_reply"),
    ],
)
def test_a_rewrite_that_leaks_or_rambles_gives_no_task(tmp_path, change, reason):
    with model([ISSUE | change]) as server:
        made = generate(calc_repo(tmp_path, message=THIN), "pr_diff", **server.settings)
    assert (made.tasks, made.skipped) == ([], {reason: 1})
    assert reason in prompt_of(server.requests[1])


def test_a_refusal_leaves_the_instruction_that_there_was(tmp_path):
    with model([Ended("refusal")]) as server:
        made = generate(
            calc_repo(tmp_path, message="Mend sums (#7)\n\nIt gives minus one."), "pr_diff", **server.settings
        )
    assert "gives minus one" in made.instruction
    assert sql("SELECT status FROM raw.model_calls") == [{"status": "refused"}]


@pytest.mark.parametrize(
    "trouble, cap", [(Ended("refusal"), 5), (Ended("max_tokens"), 5), (429, 5), (529, 5), (None, 0.026)]
)
def test_trouble_with_one_item_loses_nothing_that_was_finished(tmp_path, trouble, cap):
    repo = Repo(tmp_path)
    repo.commit("Start", {"a.py": ""})
    for number in (1, 2, 3):
        repo.commit(f"More (#{number})", {f"part{number}.py": f"{FIXED}# part {number}\n"})
    issue, healed = ISSUE | {"changed_line": "return 2 * a"}, False
    with model(lambda prompt: trouble if trouble and "part1" in prompt and not healed else issue) as server:
        first = generate(repo, "pr_diff", **server.settings, max_spend_usd=cap, jobs=1)
        assert 1 <= len(first.tasks) <= 2
        assert len(first.tasks) + sum(first.skipped.values()) + sum(first.errors.values()) == 3
        assert bool(first.skipped) == isinstance(trouble, Ended)
        healed, before = True, len(server.requests)
        second = generate(repo, "pr_diff", **server.settings)
    assert set(first.tasks) <= set(second.tasks)
    assert len(server.requests) - before == sum(first.errors.values()) == len(second.tasks) - len(first.tasks)


def test_a_repair_is_saved_as_an_override_that_works_without_the_model(tmp_path, home):
    repo = calc_repo(tmp_path / "calc", NEEDS_A_VARIABLE, message=f"Mend sums\n\n{BODY}")
    with model([REPAIR | {"requirements": ["calc==2.0"]}, REPAIR | {"env": ["CALC_MODE=on"]}]) as server:
        made = generate(repo, "commit_runtime", **server.settings)
    first, second = map(prompt_of, server.requests)
    assert "KeyError: 'CALC_MODE'" in first and "may not be installed" in second
    assert tomllib.loads((home.overrides / "local__calc.toml").read_text()) == {"env": {"CALC_MODE": "on"}}
    assert generate(repo, "commit_runtime").task == made.task


def test_repair_is_bounded_and_saves_nothing_that_failed(tmp_path, home):
    with model([REPAIR | {"env": ["not a name=1"]}]) as server:
        made = generate(calc_repo(tmp_path, NEEDS_A_VARIABLE), "commit_runtime", {"limit": 1}, **server.settings)
    assert (made.skipped, len(server.requests), home.overrides.exists()) == ({"broken_environment": 1}, 3, False)
