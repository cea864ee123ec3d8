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


def test_neither_a_linter_nor_a_doctest_in_the_source_decides_the_reward(tmp_path):
    settings = '[tool.pytest.ini_options]\naddopts = "--doctest-modules"\n'
    linting = "def pytest_configure(config):\n    config.option.ruff = True\n"
    base = {
        "pyproject.toml": f'{PYPROJECT}[dependency-groups]\ntest = ["pytest-ruff"]\n{settings}',
        "conftest.py": linting,
    }
    gold = FIXED.replace("Sums.", "Sums.\n\n>>> add(1, 1)\n2\n")
    repo = calc_repo(tmp_path, base, {"calc.py": gold})
    made = generate(repo, "commit_runtime", {"p2p": "full"})
    assert (made.config["fail_to_pass"], made.config["pass_to_pass"]) == (
        ["tests/test_calc.py::test_add"],
        ["tests/test_calc.py::test_double"],
    )
    untidy = trial(made.task, repo.patch({"calc.py": FIXED + "import os\n"}))
    assert (untidy.reward, untidy.details["command_resolved"]) == (1, True)


def test_a_project_with_djangos_own_runner_gets_its_settings_and_database(tmp_path):
    base = {
        "requirements.txt": "django",
        "runtests.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'tests.settings')\n",
        "tests/settings.py": "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
    }
    tests = (
        "import calc\nfrom django.db import connection\nfrom django.test import TestCase\nclass Sums(TestCase):\n"
        "    def test_add(self):\n"
        "        assert connection.cursor().execute('SELECT 2 + 3').fetchone()[0] == calc.add(2, 3)\n"
    )
    made = generate(calc_repo(tmp_path, base, {"tests/test_calc.py": tests}), "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::Sums::test_add"]


def test_a_project_that_sets_django_up_itself_is_left_to(tmp_path):
    base = {
        "requirements.txt": "django",
        "manage.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'production')\n",
        "conftest.py": "from django.conf import settings\nsettings.configure()\n",
    }
    assert generate(calc_repo(tmp_path, base), "commit_runtime").config["fail_to_pass"] == [
        "tests/test_calc.py::test_add"
    ]
