"""A project's own pytest plugins and options neither break its tasks nor change their rewards."""

import pytest

from tests.support.drive import generate, trial
from tests.support.repos import FIXED, NEW_TESTS, PYPROJECT, calc_repo

CHECK = "    assert calc.double(1) == 2\n"
UNTRACED = "def test_more():\n    import coverage\n    assert not coverage.Coverage.current()\n"
COVERAGE = 'addopts = "--cov=calc --cov-fail-under=100"'


@pytest.mark.parametrize(
    "plugin, settings, test",
    [
        ("pytest-asyncio", 'asyncio_mode = "auto"\nfilterwarnings = ["error"]', "async def test_more():\n"),
        ("pytest-cov==4.0.0", COVERAGE, UNTRACED),
        ("pytest-cov", COVERAGE, UNTRACED),
        (
            "pytest-randomly",
            'addopts = "--randomly-seed=7 --sw --mypy --flake8"\nrequired_plugins = ["pytest-randomly"]',
            "def test_more():\n",
        ),
        ("pytest-mock", "", "def test_more(mocker):\n    mocker.patch('os.getpid'), mocker.patch('os.write')\n"),
    ],
    ids=["asyncio", "old coverage", "coverage", "order and linters", "mocks"],
)
def test_each_test_is_graded(tmp_path, plugin, settings, test):
    pyproject = f'{PYPROJECT}[dependency-groups]\ntest = ["{plugin}"]\n[tool.pytest.ini_options]\n{settings}\n'
    repo = calc_repo(tmp_path, {"pyproject.toml": pyproject}, {"tests/test_calc.py": NEW_TESTS + test + CHECK})
    task = generate(repo, "commit_runtime").task
    right = trial(task, agent="oracle").details
    assert (right["p2p_passed"], right["command_resolved"]) == (2, True)
    wrong = trial(task, repo.patch({"calc.py": FIXED.replace("2 * a", "0")})).details
    assert (wrong["f2p_passed"], wrong["p2p_passed"]) == (1, 0)
