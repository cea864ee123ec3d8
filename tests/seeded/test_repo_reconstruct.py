"""repo_reconstruct on a Python library."""

import pytest

from r2e_assets.rollouts import Rollout
from tests.support.drive import generate, sql
from tests.support.shop import TESTS, facts_of, shop_repo

pytestmark = pytest.mark.xdist_group("repo_reconstruct")


@pytest.fixture(scope="module")
def made(new_home, tmp_path_factory):
    repo = shop_repo(tmp_path_factory.mktemp("repos") / "shop")
    tests = TESTS.replace("== 1700\n", "== 1700\n    assert str(prices.discounted(450, 7)) == '419'\n")
    repo.commit("Check the rounding", {"tests/test_prices.py": tests})
    with new_home():
        return generate(repo, "repo_reconstruct", {"strength": True})


def test_only_a_documented_function_is_a_task_and_its_strength_is_measured(made):
    assert facts_of(made.task)["functions"] == ["shop/prices.py:discounted", "shop/prices.py:_share"]
    assert made.skipped == {"undocumented": 4}
    assert made.instruction.startswith("# Implement `discounted`")
    assert 0 < sql("SELECT strength FROM tasks", made.home)[0]["strength"] <= 1


def test_an_example_keeps_the_assertions_that_follow_the_one_which_the_stub_fails(made):
    assert "assert str(prices.discounted(" in made.instruction


@pytest.mark.parametrize(
    "body, reward",
    [("return max(100, price - price * percent // 100)", 1), ("return price - price * percent // 100", 0.5)],
)
def test_the_docs_stay_the_helper_goes_and_another_solution_is_paid(made, body, reward):
    with Rollout(made.task, sandbox="bubblewrap") as rollout:
        text = rollout.read("shop/prices.py")
        assert 'below 100."""\n    raise NotImplementedError\n\n\ndef with_tax' in text
        assert "_share" not in text and "Whole cents" not in text
        rollout.write("shop/prices.py", text.replace("raise NotImplementedError", body))
        assert rollout.grade().reward == reward
