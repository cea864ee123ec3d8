import pytest

from tests.support.drive import generate, need
from tests.support.repos import calc_repo


@pytest.fixture(scope="session")
def made(new_home, tmp_path_factory):
    """One test-graded task. Each test's own home meets it as a task from elsewhere."""
    with new_home():
        twins = dict.fromkeys(("one.txt", "other.txt"), "the same\n" * 1000)
        base = {**twins, "tests/words.txt": "a word\n" * 1000}
        return generate(calc_repo(tmp_path_factory.mktemp("repo") / "calc", base), "commit_runtime")


@pytest.fixture(scope="session")
def diff_task(new_home, tmp_path_factory):
    with new_home():
        return generate(calc_repo(tmp_path_factory.mktemp("repo") / "calc"), "pr_diff", network="allowlist").task


@pytest.fixture
def task(made):
    return made.task


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request):
    if request.param == "docker":
        need("docker")
    return request.param
