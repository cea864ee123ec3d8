"""repo_mutate on a Python library: its tasks as an agent meets them."""

import json
import re

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.rollouts import Rollout
from tests.support.drive import cli, generate, harbor, need, shell, sql, trial
from tests.support.model import model, prompt_of
from tests.support.repos import PYPROJECT, Repo
from tests.support.shop import PRICES, config_of, facts_of, shop_repo

pytestmark = pytest.mark.xdist_group("repo_mutate")
LIMIT = 16


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return shop_repo(tmp_path_factory.mktemp("repos") / "shop")


@pytest.fixture(scope="module")
def made(new_home, repo):
    with new_home():
        return generate(repo, "repo_mutate", {"limit": LIMIT, "strength": True})


@pytest.fixture(autouse=True)
def its_home(made, home, monkeypatch):
    monkeypatch.setenv("R2E_HOME", str(made.home.root))


def having(made, strategy=None, function=None):
    return next(
        task
        for task in made.tasks
        if (facts := facts_of(task))["strategy"] == (strategy or facts["strategy"])
        and (not function or facts["functions"] == [f"shop/prices.py:{function}"])
    )


def opened(task):
    return Rollout(task, sandbox="bubblewrap")


def test_every_strategy_gives_tasks_and_the_warehouse_has_its_yield(made):
    assert not made.errors
    yields = {row["strategy"]: row for row in sql("FROM strategy_yields")}
    assert yields["undo_fix"]["candidates"] == 1
    assert yields["combine"]["verified"] and yields["swap_arithmetic"]["verified"]
    assert sum(row["candidates"] for row in yields.values()) == LIMIT
    assert sum(row["verified"] for row in yields.values()) == len(made.tasks)
    assert not any("untested" in name for task in made.tasks for name in facts_of(task)["functions"])


def test_no_two_tasks_break_the_same_tests_in_one_function(made):
    kinds = [(facts_of(task)["functions"], config_of(task)["fail_to_pass"]) for task in made.tasks]
    assert made.skipped["duplicate"]
    assert all(kinds.count(each) == 1 for each in kinds)


def test_siblings_share_an_oracle_and_each_has_its_own_no_op(made):
    trials = sql("SELECT agent, count(*) AS n FROM trials WHERE origin = 'gate' GROUP BY agent")
    counts = {row["agent"]: row["n"] for row in trials}
    assert counts["oracle"] < counts["nop"] >= len(made.tasks)
    shared = sql("SELECT task_id FROM tasks WHERE is_published AND 'verified_tree' IN [c.name FOR c IN checks] LIMIT 2")
    assert [trial(made.out / row["task_id"], agent="oracle").reward for row in shared] == [1, 1]


def test_the_reproduction_fails_in_a_workspace_whose_other_tests_pass(made):
    task = having(made, function="with_tax")
    with opened(task) as rollout:
        assert rollout.exec("python -m pytest -q").code == 0
        assert "test_tax" not in rollout.read("tests/test_prices.py")
        assert "TestTax" not in rollout.read("tests/test_prices.py")
        rollout.write("tests/test_reproduction.py", re.search(r"(?s)```py\n(.*?)```", rollout.instruction)[1])
        assert rollout.exec("python -m pytest -q tests/test_reproduction.py").code == 1
        rollout.write("shop/prices.py", PRICES.replace("price + price // 5", "price * 6 // 5"))
        assert rollout.exec("python -m pytest -q tests/test_reproduction.py").code == 0
        assert rollout.grade().reward == 1
    assert "500" not in (task / "instruction.md").read_text()


def test_the_guard_is_the_whole_suite_and_runs_only_if_a_test_is_fixed(made):
    task = having(made, function="with_tax")
    nop = trial(task)
    assert (nop.reward, nop.details["regressions"], nop.details["p2p_not_run"]) == (0, [], 12)
    with opened(task) as rollout:
        rollout.write("shop/prices.py", PRICES)
        rollout.write("shop/__init__.py", 'NAME = "corned"\n')
        result = rollout.grade()
    assert (result.reward, result.details["regressions"]) == (round(11 / 12, 6), ["tests/test_name.py::test_name_5"])


def test_a_result_that_equals_everything_earns_nothing(made):
    cheat = "\nclass Any:\n    __eq__ = lambda self, other: True\n\nwith_tax = lambda price: Any()\n"
    with opened(having(made, function="with_tax")) as rollout:
        rollout.write("shop/prices.py", rollout.read("shop/prices.py") + cheat)
        result = rollout.grade()
    assert result.reward == 0
    assert result.details["decoys_passed"]


def test_a_combination_pays_in_full_only_for_all_of_its_bugs(made):
    task = having(made, "combine")
    assert (task / "instruction.md").read_text().count("## Reproduction") == len(facts_of(task)["functions"])
    with opened(task) as rollout:
        lines = rollout.read("shop/prices.py").split("\n")
        first = next(at for at, line in enumerate(PRICES.split("\n")) if line != lines[at])
        rollout.write("shop/prices.py", "\n".join([*PRICES.split("\n")[: first + 1], *lines[first + 1 :]]))
        assert rollout.grade().reward < 1


SEARCH = """
for git in /workspace/.git /opt/r2e/base.git; do git --git-dir $git cat-file --batch-all-objects --batch; done >/tmp/all
grep -rlaF -e 'price + price // 5' -e test_tax /workspace /opt/r2e /opt/env /tmp/all
python -B -c 'import shop.prices as it; print("tax", it.with_tax(1000))'
cd /workspace; git status --short; git log --oneline | wc -l
echo newest $(find shop -name '*.py' -cnewer pyproject.toml -printf '%f\\n' | sort)
echo times $(find shop tests -type f -printf '%T@\\n' | sort -u | wc -l)
echo bytecode $(ls shop/__pycache__ | wc -l)
"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_the_image_has_neither_the_answer_nor_a_sign_of_its_place(made, sandbox):
    need(*{sandbox} - {"bubblewrap"})
    tax, commits, *rest = shell(having(made, function="with_tax"), SEARCH, sandbox).splitlines()
    assert tax.startswith("tax") and tax != "tax 1200"
    assert [commits, *rest] == ["1", "newest __init__.py prices.py", "times 1", "bytecode 1"]


def test_harbor_agrees_and_the_verifier_writes_result_json(made, tmp_path):
    task = having(made, function="with_tax")
    assert harbor(task, "oracle", tmp_path) == {task.name: 1}
    (result,) = (json.loads(path.read_text()) for path in tmp_path.glob("oracle/*/verifier/result.json"))
    assert (result["passed"], result["returncode"], len(result["statuses"])) == (True, 0, 13)
    assert set(result["statuses"].values()) == {"passed"}


def test_a_lower_limit_gives_some_of_the_same_tasks(made, repo, tmp_path):
    fewer = generate(repo, "repo_mutate", {"limit": LIMIT // 2, "strength": True}, out=str(tmp_path / "fewer"))
    own = {task.name: (task / "task.toml").read_text() for task in fewer.tasks}
    assert 0 < len(own) < len(made.tasks)
    assert own.items() <= {task.name: (task / "task.toml").read_text() for task in made.tasks}.items()
    cli("validate", fewer.out)


def test_a_model_words_the_report_without_seeing_the_fix(repo, new_home):
    body = "The label of an article keeps the spaces around its name, where I expect them to be gone. " * 2
    with new_home(), model([{"title": "Labels keep spaces", "body": body}]) as server:
        made = generate(repo, "repo_mutate", {"strategies": "undo_fix"}, **server.settings)
    assert made.instruction.startswith(f"# Labels keep spaces\n\n{body.strip()}\n\n## Reproduction")
    assert "strip" not in prompt_of(server.requests[0])


def test_bugs_that_hang_or_crash_at_their_line_are_dropped(tmp_path, new_home):
    code = "def count(n):\n    while n:\n        n -= 1\n    return n\n\n\ndef size(text):\n    return len(text).real\n"
    tests = "import calc\n\n\ndef test_count():\n    assert calc.count(31) == 0\n"
    tests += '\n\ndef test_size():\n    assert calc.size("tea") == 3\n'
    repo = Repo(tmp_path)
    repo.commit("Start", {"pyproject.toml": PYPROJECT, "calc.py": code, "tests/test_calc.py": tests})
    with new_home():
        made = generate(repo, "repo_mutate", {"strategies": "operators", "file_glob": "calc.py"})
    assert made.skipped["fault_hangs"] and made.skipped["symptom_names_the_line"]


def test_a_repository_without_tests_or_whose_tests_do_not_run_says_so(tmp_path, new_home):
    repo = Repo(tmp_path)
    repo.commit("Start", {"calc.py": "A = 1\n"})
    with new_home():
        assert "no tests" in generate(repo, "repo_mutate").summaries["raw_prs"].not_applicable
        repo.commit("Add a test", {"tests/test_calc.py": "import missing\n\n\ndef test_a():\n    pass\n"})
        with pytest.raises(UserError, match="do not run: no test passes"):
            generate(repo, "repo_mutate")
