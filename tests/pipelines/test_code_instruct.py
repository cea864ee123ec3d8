"""Exercises that a model wrote: only a sound one becomes a task."""

import pytest

from r2e_assets import sample
from tests.support.drive import generate, shell, sql
from tests.support.exercises import EXERCISE, PROBLEM, SOLUTION, TESTS
from tests.support.model import model, prompt_of

ALONE = SOLUTION.replace("textkit.slugify(title)", "'-'.join(title.lower().replace(',', '').split())")
FLAWED = [
    ("syntax_error", {"solution": "def ("}),
    ("repository_not_used", {"solution": ALONE}),
    ("repository_not_used", {"solution": ALONE.replace("    if", "    _ = textkit\n    if")}),
    ("tests_too_weak", {"tests": TESTS.replace('short_slug("", 3) == ""', "True")}),
    ("tests_miss_the_solution", {"tests": TESTS.replace("task_module", "textkit")}),
    ("tests_pass_on_stub", {"tests": TESTS + "\n\ndef test_exists():\n    assert callable(short_slug)\n"}),
    ("tests_pass_on_stub", {"tests": TESTS.replace('== "', '!= "?')}),
    ("solution_fails_tests", {"tests": TESTS + "\n\ndef test_later():\n    pytest.skip()\n"}),
    ("problem_incomplete", {"problem": PROBLEM.replace("ValueError", "an error")}),
    ("stock_problem", {"title": "FizzBuzz for slugs"}),
    ("already_in_repository", {name: text.replace("short_slug", "truncate") for name, text in EXERCISE.items()}),
    ("model_text_leaks", {"problem": f"{PROBLEM}\n\n{SOLUTION.splitlines()[-1]}"}),
]


@pytest.mark.parametrize("reason, change", FLAWED, ids=[reason for reason, _ in FLAWED])
def test_a_flawed_exercise_is_a_counted_skip(home, reason, change):
    with model([EXERCISE | change]) as server:
        made = generate(sample.create(home), "code_instruct", {"max_attempts_per_seed": 1}, **server.settings)
    assert (made.tasks, made.skipped, made.errors) == ([], {reason: 1}, {})


def test_a_failed_attempt_is_retried_with_its_log_and_a_rerun_is_free(home):
    with model([EXERCISE | {"solution": SOLUTION.replace("[:width]", "[:widht]")}, EXERCISE]) as server:
        made = generate(sample.create(home), "code_instruct", **server.settings)
        assert generate(sample.create(home), "code_instruct", {"seed": 1}, **server.settings).task == made.task
    first, second = map(prompt_of, server.requests)
    assert "def slugify" in first and "NameError" in second
    assert PROBLEM in made.instruction and "short_slug(title, width)" in made.instruction
    assert len(made.config["fail_to_pass"]) == 3
    assert shell(made.task, "grep -rl short_slug /workspace /opt/r2e; echo searched") == "searched\n"
    assert sql("SELECT calls FROM model_costs") == [{"calls": 2}]


def test_the_same_exercise_from_two_windows_is_one_task(home):
    with model([EXERCISE]) as server:
        made = generate(sample.create(home), "code_instruct", {"seed_min_loc": 1, "limit": 2}, **server.settings)
    assert (len(made.tasks), made.skipped) == (1, {"duplicate": 1})
