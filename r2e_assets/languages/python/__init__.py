"""Python: an interpreter that fits, dependencies locked by uv as of the commit's date, and pytest."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from importlib.metadata import version as installed_version

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from r2e_assets.core.errors import Fault
from r2e_assets.core.records import Recipe, TestConfig
from r2e_assets.core.templating import render
from r2e_assets.git.command import GitError
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup, toml_name
from r2e_assets.languages.locks import resolve
from r2e_assets.languages.path_rules import PathRules
from r2e_assets.languages.python import modules
from r2e_assets.languages.python.cheats import CHEATS
from r2e_assets.languages.python.code_syntax import CODE
from r2e_assets.languages.python.declared import Declared, Needs, read_declared
from r2e_assets.languages.python.definitions import definitions, stub
from r2e_assets.languages.python.purge import packages_in, purge
from r2e_assets.languages.python.reproducing import REPRODUCING
from r2e_assets.languages.python.test_ids import PytestIds
from r2e_assets.languages.python.test_syntax import SYNTAX
from r2e_assets.sandbox.failures import BuildFailed
from r2e_assets.sandbox.packages import COMPILERS
from verifier.paths import is_docs

# When most wheels were there for each. 3.8 is the oldest that the verifier runs on.
_USABLE_FROM = {f"3.{minor}": 2012 + minor for minor in range(8, 16)}
_DEFAULT_YEAR = 2024  # no newer than 3.12 unless the project asks, so that most tasks share a base image
_EARLIEST = date(2020, 7, 1)  # before this, pytest lacks what the canary needs
_BACKENDS = ("setuptools", "wheel", "flit-core", "hatchling", "poetry-core", "editables")
_BACKENDS_FROM = date(2023, 11, 1)  # older ones cannot make editable installs, or do not run on 3.12
_NATIVE = (".c", ".cc", ".cpp", ".pyx")
_CONFTESTS = ("conftest.py", "tests/conftest.py", "test/conftest.py")
_TELLS_THE_VERSION = re.compile(r"(src/|lib/)?\w+/_*(init|version|release|about)_*\.py")
_PATH = ("/opt/env/bin", "/opt/r2e/project/bin")


def setups(job: Job) -> Iterator[Callable[[], Setup]]:
    declared = read_declared(job.base)
    then, year = max(job.date.date(), _EARLIEST), min(job.date.year, _DEFAULT_YEAR)
    if job.override.install:
        yield lambda: _from_override(job, _interpreter(job, declared, year))
        return
    # The commits of one quarter share a lock, unless they declare something newer.
    quarter = then.replace(month=(then.month - 1) // 3 * 3 + 1, day=1)
    attempt = partial(_locked, job, job.base, declared)
    yield partial(attempt, declared.tests, year, [quarter, _last_change(job, declared, quarter), then])
    if declared.django_settings:  # its tests may set Django up themselves
        yield partial(_locked, job, job.base, replace(declared, django_settings=""), declared.tests, year, [then])
    yield partial(attempt, _with_imports(job, declared, declared.development), year, [then + timedelta(days=1)])
    if (newer := read_declared(job.head)) != declared:  # the change itself may add a dependency
        yield partial(
            _locked, job, job.head, newer, _with_imports(job, newer, newer.tests), year, [then + timedelta(days=1)]
        )
    yield partial(attempt, declared.tests, job.date.year + 1, [then + timedelta(days=1)])  # tests for the newest Python
    for needs in (declared.tests, declared.development):
        unpinned = Needs(tuple(map(_unpinned, needs.requirements)), needs.extras)
        later = max(then + timedelta(days=365), date(_DEFAULT_YEAR, 7, 1))
        yield partial(_locked, job, job.base, replace(declared, pins=()), unpinned, _DEFAULT_YEAR, [later])


def _with_imports(job: Job, declared: Declared, needs: Needs) -> Needs:
    """Adds what the touched tests import, if the project names it anywhere: in an extra, say, or for one tox factor."""
    text = "\n".join(job.head.texts(path for path in job.test_paths if path.endswith(".py")).values())
    imported = set(re.findall(r"""(?m)(?:^ *import |^ *from |importorskip\(["'])(\w+)""", text))
    own = {path.removeprefix("src/").partition("/")[0].removesuffix(".py") for path in job.head.paths}
    more = sorted({canonicalize_name(name) for name in imported - own}.intersection(declared.mentioned) - {"pytest"})
    return Needs((*needs.requirements, *more), needs.extras)


def _locked(job: Job, tree: Tree, declared: Declared, needs: Needs, year: int, days: list[date]) -> Setup:
    bare = _bare(job, _interpreter(job, declared, year))
    pretend = _version_of(job.base) if declared.versioned_by_git else ""
    wanted = ["pytest>=5.4", *needs.requirements, *declared.build, *job.override.requirements]
    if declared.django_settings:
        wanted.append("pytest-django")
    if declared.installable:
        wanted.append(f"/workspace[{','.join(needs.extras)}]")
    for day in days:
        files = {"wanted.txt": "\n".join(wanted), "pins.txt": "\n".join(declared.pins)}
        floors = dict.fromkeys(_BACKENDS, _BACKENDS_FROM) if day < _BACKENDS_FROM else {}
        script = render(__package__, "lock.sh", version=bare.version, day=day, floors=floors, pretend=pretend)
        try:
            lock = resolve(job.sandbox, bare, tree, script, files, declared.metadata)
            break
        except BuildFailed:
            if day == days[-1]:
                raise
    source = [path for path in job.base.paths if not job.path_classes.is_test(path) and not is_docs(path)]
    native = declared.installable and any(path.endswith(_NATIVE) for path in source)
    packages = packages_in(source)
    values = {"installable": declared.installable, "pretend": pretend, "modules": _warmed(job.base, sorted(packages))}
    recipe = bare.replace(
        system_packages=(COMPILERS,) if native or "built-as-of" in lock else (),
        env={"DJANGO_SETTINGS_MODULE": declared.django_settings, **bare.env} if declared.django_settings else bare.env,
        files={"requirements.txt": lock["requirements.txt"]},
        tools="\n".join([bare.tools, *purge(job.base, packages)]),
        install=render(
            __package__,
            "install.sh",
            version=bare.version,
            day=lock.get("built-as-of", "").strip(),
            purge=purge(job.base, packages, "/opt/env/lib"),
        ),
        build=render(__package__, "build.sh", **values, warm=True, tag=_tag_to_describe(job.base, source)),
    )
    rebuild = render(__package__, "build.sh", **values, warm=False) if native else ""
    return Setup(recipe, _tests(job).replace(rebuild=f"(\n{rebuild})" if rebuild else ""))


def _warmed(tree: Tree, packages: list[str]) -> list[str]:
    """Returns the modules to compile in the image: the packages, and those of theirs that every test run loads."""
    shared = "\n".join(tree.texts(path for path in _CONFTESTS if path in tree.sizes).values())
    imported = re.findall(r"(?m)^(?:from|import) (\w+(?:\.\w+)+)", shared)
    return [*packages, *sorted({name for name in imported if name.partition(".")[0] in packages})]


def _from_override(job: Job, version: str) -> Setup:
    """The override's commands install everything, for each task anew."""
    venv = f"python{version} -m venv --without-pip /opt/r2e/project && uv pip install -q pip pytest"
    venv = render(__package__, "uv.sh") + venv
    recipe = _bare(job, version)
    env = {**recipe.env, "VIRTUAL_ENV": "/opt/r2e/project"}
    return Setup(recipe.replace(env=env, build=f"{venv}\n{job.override.install}"), _tests(job))


def _bare(job: Job, version: str) -> Recipe:
    return Recipe(
        version=version,
        image=_image(job, version),
        tools=f"pip install -q --no-cache-dir uv=={installed_version('uv')}",
        env=job.override.env,
        path=_PATH,
    )


def _image(job: Job, version: str) -> str:
    return job.override.base_image or f"python:{version}-slim"


def _interpreter(job: Job, declared: Declared, year: int) -> str:
    """Returns the version nearest to `year` that the project allows and the sandbox has."""
    try:
        allowed = SpecifierSet(declared.requires_python)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    fitting = [version for version in _USABLE_FROM if f"{version}.0" in allowed or f"{version}.50" in allowed]
    nearest = sorted(fitting or _USABLE_FROM, key=lambda version: abs(_USABLE_FROM[version] - year + 0.1))
    choices = [job.override.version] if job.override.version else nearest
    for version in choices:
        if job.sandbox.offers("python", version, _image(job, version)):
            return version
    raise Fault(f"{job.sandbox.name} has none of the Python versions that this commit allows ({', '.join(choices)})")


def _tests(job: Job) -> TestConfig:
    """Targets the touched files that hold tests, or the whole suite when only helpers or data were touched."""
    texts = job.head.texts(path for path in job.test_paths if path.endswith(".py"))
    targets = tuple(path for path, text in texts.items() if modules.holds_tests(path, text))
    return TestConfig(runner="pytest", needs=("pytest",), targets=targets)


def _last_change(job: Job, declared: Declared, floor: date) -> date:
    seconds = job.base.mirror.text("log", "-1", "--format=%ct", job.base.commit, "--", *declared.paths)
    return max(floor, datetime.fromtimestamp(int(seconds or 0), UTC).date() + timedelta(days=1))


def _version_of(tree: Tree) -> str:
    """A task has no history, so a project that takes its version from git is told its last release."""
    found = re.search(r"\d+(\.\d+)+", _last_tag(tree))
    return found[0] if found else "0.1.0"


def _tag_to_describe(tree: Tree, source: list[str]) -> str:
    """Returns the last release's tag, if the package asks git for it when it is imported."""
    texts = tree.texts(filter(_TELLS_THE_VERSION.fullmatch, source)).values()
    return _last_tag(tree) if any(re.search(r"""git["',\s]+describe""", text) for text in texts) else ""


def _last_tag(tree: Tree) -> str:
    with suppress(GitError):
        return tree.mirror.text("describe", "--tags", "--abbrev=0", tree.commit).strip()
    return ""


def _unpinned(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = SpecifierSet()
    return str(requirement)


def start_clean_up(recipe: Recipe) -> str | None:
    """An editable install copies the source only as bytecode. A compiler or an override may have put it anywhere."""
    is_plain = recipe.install and not recipe.system_packages and recipe.image == f"python:{recipe.version}-slim"
    return render(__package__, "clean-up.sh") if is_plain else None


LANGUAGE = Language(
    name="python",
    suffixes=(".py", ".pyx"),
    markers=(),
    paths=PathRules(
        tests=(r"(^|/)(test_[^/]*|conftest|tests?|testutils?)\.py$", r"_tests?\.py$"),
        settings=(
            r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|setup\.cfg|pyproject\.toml|\.coveragerc)$",
            r"(^|/)(conftest|sitecustomize|usercustomize)(\.py$|/)",
            r"\.(pth|pyc)$",
            r"(^|/)(__pycache__|[^/]+\.(dist|egg)-info)(/|$)",  # a link can stand for the folder
        ),
    ),
    runner="pytest",
    setups=setups,
    definitions=definitions,
    test_ids=PytestIds(),
    test_syntax=lambda path: SYNTAX,
    code_syntax=lambda path: CODE,
    checks_names_first=False,
    reproducing=REPRODUCING,
    holds_tests=modules.holds_tests,
    imports=modules.imported_files,
    ships=modules.is_in_a_package,
    collected=modules.collected,
    stub=stub,
    cheats=CHEATS,
    ecosystem="PyPI",
    package_names={
        "pyproject.toml": toml_name("project", "tool.poetry"),
        "setup.cfg": r"(?m)^name\s*=\s*(\S+)",
        "setup.py": r"\bname\s*=\s*[\"']([^\"']+)",
    },
    manifests=r"pyproject\.toml|setup\.(py|cfg)|tox\.ini|[^/]*requirements[^/]*",
    start_clean_up=start_clean_up,
)
