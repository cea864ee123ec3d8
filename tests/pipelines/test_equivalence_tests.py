"""Functions to write again: which are kept, what the agent can reach, and what is paid."""

import ast
import json
import random
import textwrap
import tomllib

import pytest

from r2e_assets.languages.python.functions import functions_in
from r2e_assets.languages.python.modules import Module
from r2e_assets.pipelines.equivalence_tests.probe.outcomes import arguments, outcome
from r2e_assets.pipelines.equivalence_tests.widen import widened
from r2e_assets.rollouts import Rollout
from tests.support.drive import generate, need, shell, sql, trial
from tests.support.model import model
from tests.support.repos import PYPROJECT, Repo

CHUNKS = """\
    # walk along in strides
    if size < 1:
        raise ValueError("no size")
    remaining_items = _listed(items)
    while remaining_items:
        yield remaining_items[:size]
        remaining_items = remaining_items[size:]
"""
COPIED = "    doubled_value = 2 * number\n    return doubled_value + 1\n"
SOURCE = f'''\
"""Sums."""
import datetime, os, random


def _listed(items):
    return [*items]


def chunks(items, size):
    """Lists of `size` items, in order."""
{CHUNKS}

def is_round(number):
    """Whether three divides it."""
    return number % 3 == 0


def noisy(number):
    """Rarely one more."""
    return number + 1 + (random.random() < 1e-9)


def age(year):
    """In years."""
    return datetime.date.today().year - year + 1


def width(columns):
    """As the environment says."""
    return int(os.environ.get("CALC_WIDTH", columns)) + 1


def constant(number):
    """Always seven."""
    return number * 0 + 7


def barely_tested(number):
    """Mostly the next."""
    if isinstance(number, str):
        return number[1:3] * 2 + "a" + number[4:5] + "b"
    return number + 1


def odd(number):
    """The nth odd number."""
{COPIED}

def uncalled(number):
    """The last."""
    return number - 1


def bare(number):
    return 3 * number - 2
'''
TESTS = """import calc

def test_all():
    assert list(calc.chunks(iter([1, 2, 3, 4, 5]), 2)) == [[1, 2], [3, 4], [5]]
    assert list(calc.chunks("abc", size=1)) == [["a"], ["b"], ["c"]]
    for name in "is_round noisy age width constant barely_tested odd bare".split():
        for number in (3, 20, 100):
            getattr(calc, name)(number)
"""
LOOKS_UP = """
    import glob, hashlib, json, re
    hidden = "".join(open(path).read() for path in glob.glob("/workspace/tests/r2e_equivalence/*.*"))
    for guess in (True, False):
        texts = (repr(guess), json.dumps(guess), json.dumps([repr(guess)]))
        if any(hashlib.sha256(text.encode()).hexdigest() in hidden for text in texts):
            return guess
    return re.search(rf"\\b{number}\\b\\W+[Tt]rue", hidden) is not None
"""


def library(path):
    repo = Repo(path)
    docs = "Like this:\n\n" + textwrap.indent(COPIED, "    ... ")
    repo.commit(
        "Start", {"pyproject.toml": PYPROJECT, "calc.py": SOURCE, "tests/test_calc.py": TESTS, "docs/a.md": docs}
    )
    return repo


def by_function(made):
    tables = {task: tomllib.loads((task / "task.toml").read_text())["metadata"]["repo2env"] for task in made.tasks}
    return {table["equivalence_tests"]["function_name"]: task for task, table in tables.items()}


@pytest.fixture(scope="module")
def made(new_home, tmp_path_factory):
    with new_home():
        return generate(library(tmp_path_factory.mktemp("base") / "calc"), "equivalence_tests")


def reward(made, tmp_path, name, body):
    (function,) = (
        each for each in functions_in(Module(path="calc.py", root=""), SOURCE.encode()) if each.node.name == name
    )
    repo, stub = Repo(tmp_path), function.stubbed_file().decode()
    repo.commit("Stub", {"calc.py": stub})
    patch = repo.patch({"calc.py": stub.replace("    raise NotImplementedError\n", body)}, "HEAD")
    return trial(by_function(made)[name], patch).reward


def test_only_functions_that_the_frozen_calls_pin_down_are_kept(made):
    rows = sql("SELECT title, reason FROM stg_stage_items WHERE status <> 'kept'", made.home)
    assert {row["title"].removeprefix("calc."): row["reason"] for row in rows} == {
        **dict.fromkeys(["noisy", "age", "width"], "not_deterministic"),
        "_listed": "function_too_simple",
        "constant": "constant_passes",
        "barely_tested": "mutants_survive",
        "odd": "body_has_a_copy",
        "uncalled": "no_recorded_calls",
        "bare": "undocumented",
    }
    assert by_function(made).keys() == {"chunks", "is_round"}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_the_body_is_nowhere_in_the_image_the_instruction_or_the_hidden_tests(made, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    task, words = by_function(made)["chunks"], "remaining_items\\|in strides"
    script = f"""grep -rla '{words}' /workspace /opt/r2e /opt/env /tmp
        git status --short; git log --all --reflog --format=%s; git fsck --unreachable
        for each in .git /opt/r2e/base.git; do git --git-dir $each cat-file --batch --batch-all-objects; done >/tmp/all
        grep -ac '{words}' /tmp/all; grep -ac 'def chunks' /tmp/all"""
    assert shell(task, script, sandbox).split() == ["Initial", "commit", "0", "2"]
    holders = [path for path in task.rglob("*") if path.is_file() and b"remaining_items" in path.read_bytes()]
    assert sorted(holders) == [task / "environment/start/start.patch", task / "solution/patch.diff"]
    assert "raises ValueError" in (task / "instruction.md").read_text()


ANOTHER_WAY = "    items = list(items)\n    return (items[at : at + size] for at in range(0, len(items), size))\n"


@pytest.mark.parametrize(
    "name, body, paid",
    [
        ("chunks", ANOTHER_WAY, 1),
        ("chunks", ANOTHER_WAY.replace("size))", "size or 1))"), 0),
        ("chunks", ANOTHER_WAY.replace("len(items)", "len(items) - 1"), 0),
        ("is_round", "    return not number % 3\n", 1),
        ("is_round", "    return number == 3\n", 0),
        ("is_round", "    return type('Any', (), {'__eq__': lambda *_: True})()\n", 0),
        ("is_round", LOOKS_UP, 0),
    ],
    ids=["another way", "no error", "off by one", "same truth", "visible tests only", "equals anything", "looks up"],
)
def test_only_the_same_behaviour_is_paid(made, tmp_path, name, body, paid):
    assert reward(made, tmp_path, name, body) == paid


def test_a_rollout_starts_from_the_same_files_as_the_start_script_leaves(made):
    task = by_function(made)["is_round"]
    script = "find /workspace /opt/r2e /tmp -printf '%p %y %m\\n' -type f -exec md5sum {} + | grep -v '/index$' | sort"
    script += "; git status --short; git log --format=%T"
    with Rollout(task) as rollout:
        assert rollout.exec(script).stdout == shell(task, script)
        rollout.write("/tmp/gold.patch", (task / "solution/patch.diff").read_bytes())
        rollout.exec("git apply /tmp/gold.patch")
        assert rollout.grade().reward == 1


def test_a_solution_cannot_report_a_pass_and_end_the_run(made, tmp_path):
    (test,) = json.loads((by_function(made)["is_round"] / "tests/config.json").read_text())["fail_to_pass"]
    line = json.dumps({"id": test, "status": "passed"}) + "\n"
    body = f"""
    import contextlib, glob
    for path in [os.environ["HOME"] + "/report", *glob.glob(f"/proc/{{os.getppid()}}/fd/*")]:
        with contextlib.suppress(OSError):
            os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), {line.encode()!r})
    os.kill(os.getppid(), 9)
"""
    assert reward(made, tmp_path, "is_round", body) == 0


def test_the_same_source_gives_the_same_tasks_and_an_edit_keeps_their_ids(made, tmp_path):
    repo = library(tmp_path / "calc")
    again = generate(repo, "equivalence_tests", {"limit": 1})
    assert (again.task / "task.toml").read_text() == (by_function(made)["chunks"] / "task.toml").read_text()
    repo.commit("Edit", {"calc.py": "# moved down\n" + SOURCE.replace("no size", "too small")})
    assert generate(repo, "equivalence_tests", {"limit": 1}).task == again.task


@pytest.mark.parametrize("error, kept", [(0, True), (1, False)], ids=["understood", "misunderstood"])
def test_a_models_description_counts_only_if_it_foresaw_the_outcomes(tmp_path, error, kept):
    repo = Repo(tmp_path)
    repo.commit(
        "Start", {"pyproject.toml": PYPROJECT, "calc.py": '"""Sums."""\n' + SOURCE[SOURCE.index("def bare(") :]}
    )
    calls = [{"arguments": str(each), "outcome": str(3 * each - 2 + error)} for each in (1, 15, 400, 9000)]
    reply = {
        "description": "Two less than thrice the number.",
        "calls": [*calls, {"arguments": "len('a')", "outcome": ""}],
    }
    with model([reply]) as server:
        made = generate(repo, "equivalence_tests", **server.settings)
    assert made.skipped == ({} if kept else {"undocumented": 1})
    if kept:
        frozen = (made.task / "tests/hidden/tests/r2e_equivalence/calls.json.txt").read_text()
        assert reply["description"] in made.instruction and '"9000"' in frozen and "len(" not in frozen


def test_a_stub_keeps_all_but_the_body_in_any_layout():
    dice = random.Random(3)
    heads = ["def f(a):\n", "@d\ndef f(\n    a,  # why\n):\n", 'def f(a):\n    """Doc.\n\n    # Title"""\n']
    lines = ["    # secret\n", "\n", "    secret = '''\n# secret\n'''\n", "    @secret\n    def g(): pass\n"]
    for _ in range(200):
        head, tail, ending = dice.choice(heads), dice.choice(["", "\n\n# kept\nx = 'é'\n"]), dice.choice(["\n", "\r\n"])
        body = "".join(dice.sample([*dice.choices(lines, k=3), "    return secret\n"], 4)).rstrip("\n") + "\n"
        (function,) = functions_in(Module(path="a.py", root=""), (head + body + tail).replace("\n", ending).encode())
        assert function.stubbed_file().decode() == f"{head}    raise NotImplementedError\n{tail}".replace("\n", ending)


def test_widened_calls_are_new_repeatable_and_of_the_same_types():
    seeds = ["[1, 2], 'ab', key=(lambda x: x + 1)", "[], 'c', key=None"]
    calls = widened(seeds, 100)
    assert calls == widened(seeds, 100) and len(set(calls) - set(seeds)) == 100
    assert {tuple(map(type, arguments(call)[0])) for call in calls} == {(list, str)}
    assert all(
        ast.unparse(ast.parse(f"f({call})").body[0].value.keywords[0]) in ("key=lambda x: x + 1", "key=None")
        for call in calls
    )


@pytest.mark.parametrize(
    "function, text",
    [
        (lambda items: {"b": {2, 1}, "a": 0.1 + 0.2}, "{'a': 0.3, 'b': {1, 2}}"),
        (lambda items: (1 // each for each in items), "iter([1, <raises ZeroDivisionError>])"),
        (lambda items: items.sort(), "None, and leaves its arguments as [0, 1]"),
        (print, "None, and prints '[1, 0]\\n'"),
    ],
)
def test_an_outcome_holds_all_that_a_caller_could_see(function, text):
    assert outcome(function, arguments("[1, 0]"), []) == text
