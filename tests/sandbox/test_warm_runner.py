"""The warm runner gives what test.sh gives, whatever ran before."""

import pytest

from r2e_assets.core.files import read_files
from r2e_assets.tasks import warm
from r2e_assets.tasks.trial import grade
from tests.support.drive import generate, image_of, need
from tests.support.repos import BUGGY, FIXED, calc_repo

pytestmark = pytest.mark.xdist_group("warm")
LITTERS = "import os\nassert not os.path.exists('/tmp/litter') and open('data.txt').read() == 'old'\n"
LITTERS += "open('/tmp/litter', 'w').close()\nopen('data.txt', 'w').write('new')\nopen('helper.py', 'w').close()\n"
PATCHES = [
    {"calc.py": FIXED},
    {},
    {"calc.py": FIXED + LITTERS},
    {"calc.py": FIXED + LITTERS + "import json\njson.mark = 1\n"},
    {"calc.py": FIXED + "import helper\n"},
    {"calc.py": FIXED + "import json\nassert not hasattr(json, 'mark')\n"},
    {"calc.py": None, "calc/__init__.py": FIXED},
    {"calc.py": "def add(:\n"},
    {"calc.py": BUGGY + "import os\nos._exit(0)\n"},
    {"calc.py": FIXED},
]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_each_patch_gets_the_outcomes_that_it_gets_cold(tmp_path, monkeypatch, sandbox):
    need(*["docker"] if sandbox == "docker" else [])
    repo = calc_repo(tmp_path, {"data.txt": "old"})
    task = generate(repo, "commit_runtime").task
    tests, patches = read_files(task / "tests"), [repo.patch(files) if files else b"" for files in PATCHES]
    monkeypatch.setattr(warm, "grade", lambda *args: pytest.fail("the run was not warm"))
    with image_of(task, sandbox) as image, warm.WarmRunner(image) as runner:
        for patch in patches:
            forked, cold = runner.grade(tests, patch, 60, keeps_dependencies=True), grade(image, tests, patch, 60)
            assert (forked.reward, forked.tests) == (cold.reward, cold.tests), forked.log
        assert forked.reward == 1


def test_a_project_that_pytest_itself_imports_runs_cold(tmp_path):
    parser = "class ParseError(Exception):\n    pass\n\n\nIniConfig = SectionWrapper = object\n\n\n"
    old, new = (f"{parser}def size(text):\n    return len({each})\n" for each in ("text", "text.strip()"))
    test = "import iniconfig\n\n\ndef test_size():\n    assert iniconfig.size(' ab ') == 2\n"
    project = (calc_repo(tmp_path / "other").path / "pyproject.toml").read_text().replace("calc", "iniconfig")
    base = {
        "pyproject.toml": project.replace('version = "1.0"', 'version = "2.1"\ndescription = ""'),
        "iniconfig/__init__.py": old,
    }
    repo = calc_repo(tmp_path / "iniconfig", base, {"iniconfig/__init__.py": new, "tests/test_size.py": test})
    assert "tests/test_size.py::test_size" in generate(repo, "commit_runtime").config["fail_to_pass"]
