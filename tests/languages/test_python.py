"""Python environments, made from what the repository declares."""

import io
import zipfile

import pytest

from r2e_assets.git.mirror import Mirror, Tree
from r2e_assets.languages.python.declared import read_declared
from r2e_assets.sandbox import runtimes
from tests.support.drive import generate, need, shell, sql, trial
from tests.support.loopback import serving
from tests.support.repos import BUGGY, FIXED, MESSAGE, NEW_TESTS, OLD_TESTS, PYPROJECT, Repo, calc_repo


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[dependency-groups]\nbase = ["six"]\ntests = [{include-group = "base"}]\ndocs = ["other"]'},
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\nsix = "^1.16"'},
        {"pyproject.toml": '[tool.tox.env_run_base]\ndeps = ["six"]'},
        {
            "tox.ini": "[testenv]\ndeps =\n    -r{toxinidir}/requirements/x.txt\n    old: other\n",
            "requirements/x.txt": "six",
        },
        {"requirements/tests.txt": "\ufeff-r common.txt\r\n-e .\r\nmypy", "requirements/common.txt": "six  # why"},
        {"test-requirements.txt": "six \\\n    --hash=sha256:00", "requirements-docs.txt": "other"},
    ],
)
def test_test_requirements_are_found_wherever_they_are_declared(tmp_path, files):
    commit = Repo(tmp_path).commit("Start", files)
    assert read_declared(Tree(Mirror(tmp_path / ".git"), commit)).tests.requirements == ("six",)


@pytest.mark.parametrize(
    "files", [{"requirements.txt": "-e .[zstd, docs,dev]  # all"}, {"tox.ini": "[testenv]\ndeps =\n    .[zstd]\n"}]
)
def test_the_extras_that_a_project_installs_itself_with_are_kept(tmp_path, files):
    commit = Repo(tmp_path).commit("Start", files)
    assert read_declared(Tree(Mirror(tmp_path / ".git"), commit)).tests.extras == ("test", "testing", "tests", "zstd")


def src_repo(path, files, package="calc", tests=""):
    repo = Repo(path)
    old, new = (tests + text.replace("import calc", f"import {package} as calc") for text in (OLD_TESTS, NEW_TESTS))
    repo.commit("Start", {f"src/{package}/__init__.py": BUGGY, "tests/test_calc.py": old, **files})
    repo.git("tag", "v2.5")
    repo.commit(MESSAGE, {f"src/{package}/__init__.py": FIXED, "tests/test_calc.py": new})
    return repo


def test_a_src_layout_with_a_generated_version_file_and_a_lock_file(tmp_path):
    pyproject = """
[project]
name = "calc"
dynamic = ["version"]
optional-dependencies.test = ["six"]
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "src/calc/_version.py"
"""
    lock = '[[package]]\nname = "six"\nversion = "1.15.0"\nsource = { registry = "x" }\n'
    checks = "import six\nfrom calc._version import version\nassert (six.__version__, version) == ('1.15.0', '2.5')\n"
    made = generate(src_repo(tmp_path, {"pyproject.toml": pyproject, "uv.lock": lock}, tests=checks), "commit_runtime")
    assert "hatchling==" in (made.task / "environment/deps/requirements.txt").read_text()
    assert shell(made.task, "git status --short") == ""


def test_the_released_copy_of_the_project_is_nowhere(tmp_path):
    """python-dateutil depends on six, so a plain install would bring in the release."""
    setup = (
        "from setuptools import setup\nsetup(name='six', version='1.17', package_dir={'': 'src'}, "
        "packages=['six'], extras_require={'test': ['python-dateutil']})"
    )
    made = generate(src_repo(tmp_path, {"setup.py": setup}, package="six"), "commit_runtime")
    assert "python-dateutil==" in (made.task / "environment/deps/requirements.txt").read_text()
    found = shell(
        made.task, "python -c 'import six; print(six.__file__)'; find /opt /usr/lib/python3* /usr/local -name six.py"
    )
    assert found == "/workspace/src/six/__init__.py\n"


def test_a_c_extension_is_rebuilt_from_the_patch(tmp_path):
    need("gcc")
    code = """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args) { long a, b; PyArg_ParseTuple(args, "ll", &a, &b);
    return PyLong_FromLong(a - b); }
static PyMethodDef methods[] = {{"add", add, METH_VARARGS, ""}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "", -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
    repo = Repo(tmp_path)
    setup = (
        "from setuptools import Extension, setup\nsetup(name='fast', version='1', ext_modules=[Extension('fast', "
        "['fast.c'])])"
    )
    repo.commit("Start", {"setup.py": setup, "fast.c": code})
    repo.commit(
        MESSAGE,
        {
            "fast.c": code.replace("a - b", "a + b"),
            "test_fast.py": "import fast\ndef test_add():\n    assert fast.add(2, 3) == 5\n",
        },
    )
    assert "build-essential" in (generate(repo, "commit_runtime").task / "environment/Dockerfile").read_text()


def wheel(version, code):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("drift.py", code)
        for name, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: drift\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"drift-{version}.dist-info/{name}", text)
    return data.getvalue()


@pytest.mark.parametrize("working, chosen", [("1", "drift==1"), ("2", "drift==2")], ids=["as of the commit", "today's"])
def test_the_version_that_works_is_locked_and_a_later_release_changes_nothing(tmp_path, home, working, chosen):
    released = {"1": "2025-01-01", "2": "2026-06-01"}

    def index(request):
        if request.path.endswith(".whl"):
            version = request.path.split("-")[1]
            return 200, wheel(version, "" if version == working else "raise ImportError")
        names = {f"drift-{version}-py3-none-any.whl": day for version, day in released.items()}
        files = [
            {"filename": name, "url": f"/{name}", "hashes": {}, "upload-time": f"{day}T00:00:00Z"}
            for name, day in names.items()
        ]
        return (
            (200, {"name": "drift", "files": files}, {"content-type": "application/vnd.pypi.simple.v1+json"})
            if "drift" in request.path
            else (404, b"")
        )

    with serving(index) as server:
        (tmp_path / "override.toml").write_text(f'env.UV_INDEX = "{server.url}"')
        repo = calc_repo(tmp_path / "calc", {"requirements.txt": "drift", "conftest.py": "import drift"})
        task = generate(repo, "commit_runtime", override=str(tmp_path / "override.toml")).task
        assert chosen in (task / "environment/deps/requirements.txt").read_text()
        released["3"] = "2026-12-01"
        (home.cache / "environments").unlink()  # so that it is built anew
        assert trial(task, agent="oracle").reward == 1


def test_a_new_test_that_is_skipped_gets_the_dependency_that_its_change_declares(tmp_path):
    tests = NEW_TESTS.replace("def test_add():", 'def test_add():\n    __import__("pytest").importorskip("six")')
    change = {"tests/test_calc.py": tests, "test-requirements.txt": "six"}
    made = generate(calc_repo(tmp_path, change=change), "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_add"]


def test_an_import_of_the_tests_is_installed_if_the_project_names_it_anywhere(tmp_path):
    tox = "[testenv]\ndeps =\n    legacy: six\n    other: idna\n    released: calc\n"
    repo = calc_repo(tmp_path, {"tox.ini": tox}, {"tests/test_calc.py": "import six\n" + NEW_TESTS})
    locked = (generate(repo, "commit_runtime").task / "environment/deps/requirements.txt").read_text()
    assert [name for name in ("six", "idna", "calc") if f"{name}==" in locked] == ["six"]


def test_a_new_test_that_is_skipped_gets_a_newer_python(tmp_path):
    if not runtimes.prefix("python", "3.13"):
        need("python3.13 from pyenv or uv")
    mark = 'import sys, pytest\n@pytest.mark.skipif(sys.version_info < (3, 13), reason="")\n'
    change = {"tests/test_calc.py": NEW_TESTS.replace("def test_add", f"{mark}def test_add")}
    made = generate(calc_repo(tmp_path, change=change), "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_add"]


def test_commits_share_an_environment(tmp_path):
    repo = calc_repo(tmp_path)
    repo.commit(
        "Halve a number when asked to",
        {
            "calc.py": FIXED + "half = 0.5\n",
            "tests/test_half.py": "import calc\ndef test_half(): assert calc.half == 0.5",
        },
    )
    assert len(generate(repo, "commit_runtime").tasks) == 2
    assert sql("SELECT count(DISTINCT environment_version) AS n FROM tasks") == [{"n": 1}]


def test_an_override_supplies_the_commands_and_its_makefile_cannot_be_emptied(tmp_path, home):
    need("make")
    repo = calc_repo(
        tmp_path,
        {"Makefile": "test:\n\tpython -m pytest -q\n", "conftest.py": "import six", "pyproject.toml": PYPROJECT},
    )
    home.overrides.mkdir()
    (home.overrides / f"local__{tmp_path.name.strip('_')}.toml").write_bytes(
        b'\xef\xbb\xbfInstall = "pip install -q six"\r\ntest = "make test"\r\nsystem-packages = ["make"]\r\n'
    )
    made = generate(repo, "commit_runtime")
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_add"]
    for files in ({"Makefile": "test:\n"}, {"pytest.py": ""}, {"calc.py": "import os; os._exit(0)"}):
        assert trial(made.task, repo.patch(files)).reward == 0
