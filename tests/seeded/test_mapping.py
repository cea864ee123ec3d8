"""A suite that is slow, or that does not bear having its project loaded beforehand."""

from tests.support.drive import generate, shell, trial
from tests.support.repos import PYPROJECT, Repo
from tests.support.shop import config_of, facts_of

CODE = 'def joined(a, b):\n    return "-".join([a, b])\n'
TEST = "from calc.{0}.words import joined\n\n\ndef test_joined():\n    assert joined('tea', 'pot') == 'tea-pot'\n"
SLOW = "import time\n\n\ndef test_slow():\n    time.sleep(60)\n"
ASKS_GIT = 'import subprocess\n\nVERSION = subprocess.check_output("git describe --tags".split(), text=True)\n'
ONE_BUG = {"strategies": "operators", "limit": 1}


def test_a_slow_suite_is_mapped_from_the_chosen_files_outwards_until_the_budget_is_spent(tmp_path):
    packages = ("calc", "calc/near", "calc/near/tests", "calc/far", "calc/far/tests")
    files = {
        **{f"{folder}/__init__.py": "" for folder in packages},
        "pyproject.toml": PYPROJECT,
        "calc/near/words.py": CODE,
        "calc/near/tests/test_words.py": TEST.format("near")
        + "\n\ndef test_other():\n    __import__('time').sleep(0.5)\n",
        "calc/far/tests/test_slow.py": SLOW,
    }
    repo = Repo(tmp_path / "calc")
    repo.commit("Start", files)
    options = {"file_glob": "calc/near/*", "map_budget_sec": 1, "p2p_budget_sec": 1, "test_timeout_sec": 20}
    made = generate(repo, "repo_mutate", ONE_BUG | options)
    assert made.summaries["raw_prs"].notes == ("1 of 2 test files are not used: see the option map_budget_sec",)
    assert config_of(made.task)["targets"] == ["calc/near/tests/test_words.py"]
    assert trial(made.task, agent="oracle").reward == 1


def test_a_file_that_is_too_slow_to_map_is_counted_among_those_left_out(tmp_path):
    files = {"calc/__init__.py": CODE, "tests/test_words.py": TEST.replace("calc.{0}.words", "calc")}
    files["tests/test_words.py"] += "\n\ndef test_other():\n    pass\n"
    repo = Repo(tmp_path / "calc")
    repo.commit("Start", {"pyproject.toml": PYPROJECT, "tests/test_slow.py": SLOW, **files})
    made = generate(repo, "repo_mutate", ONE_BUG | {"map_budget_sec": 1, "p2p_budget_sec": 1, "test_timeout_sec": 20})
    assert made.summaries["raw_prs"].notes == ("1 of 2 test files are not used: see the option map_budget_sec",)
    assert config_of(made.task)["targets"] == ["tests/test_words.py"]


def test_a_package_that_reads_a_variable_and_asks_git_for_its_version_on_import(tmp_path):
    code = f"import os\n{ASKS_GIT}JOINT = os.environ.get('JOINT', '')\n\n\n" + CODE.replace('"-"', "JOINT")
    test = f"import os\n\nos.environ['JOINT'] = '-'\n\n{TEST.replace('calc.{0}.words', 'calc')}"
    repo = Repo(tmp_path / "calc")
    repo.commit("Start", {"pyproject.toml": PYPROJECT, "calc/__init__.py": code, "tests/test_calc.py": test})
    repo.git("tag", "v1.0")
    repo.commit("Go on", {"tests/test_calc.py": f"{test}\n\ndef test_other():\n    pass\n"})
    made = generate(repo, "repo_mutate", ONE_BUG)
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_joined"]
    assert facts_of(made.task)["functions"] == ["calc/__init__.py:joined"]
    assert shell(made.task, "git describe --tags; git log --all --oneline | wc -l") == "v1.0\n1\n"
