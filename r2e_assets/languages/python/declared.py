"""What a Python repository says that its tests need. Nothing is run to find out."""

import configparser
import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from r2e_assets.core.nested import table_at
from r2e_assets.git.mirror import Tree

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile", "Pipfile.lock", *_LOCKS)
_REQUIREMENTS = re.compile(r"(?i)(tests?/|ci/)?([\w.-]*requirements?[\w.-]*|requirements/[\w.-]+)\.(txt|in|pip)")
_DJANGO_RUNNERS = ("runtests.py", "tests/runtests.py", "tox.ini", "tests/manage.py", "manage.py")
_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "all", "ci")
_FOR_RUNNING = ("", "base", "common", "main", "prod", "default")
_NOT_A_FEATURE = re.compile("|".join((*_FOR_DEVELOPMENT, "doc.*", "lint.*", "typ(es|ing)")))
_NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|flake8|pylint|tox|nox|pre-commit|types-|mypy$|pyright|ruff|black$|isort|twine|coveralls|codecov"
    r"|pallets-sphinx|furo|myst|bump|towncrier|ipython|ipdb|pip-tools|pip-compile|pytest-(sugar|flake8|black|mypy|pylint))"
)


@dataclass(frozen=True)
class Needs:
    requirements: tuple[str, ...]
    extras: tuple[str, ...]


@dataclass(frozen=True)
class Declared:
    tests: Needs
    development: Needs  # a wider net, for when that is not enough
    mentioned: tuple[str, ...]  # every package that it names, for whatever purpose
    django_settings: str  # only of a project that runs its tests with Django's own runner
    build: tuple[str, ...]
    pins: tuple[str, ...]
    requires_python: str
    installable: bool
    versioned_by_git: bool
    metadata: str  # all that the project's own dependencies can be computed from
    paths: tuple[str, ...]


def read_declared(tree: Tree) -> Declared:
    texts = tree.texts(path for path in tree.paths if path in _FILES or _REQUIREMENTS.fullmatch(path))
    pyproject = _toml(texts.get("pyproject.toml"))
    project, poetry = table_at(pyproject, "project"), table_at(pyproject, "tool", "poetry")
    setup = texts.get("setup.py", "") + texts.get("setup.cfg", "")
    build = _strings(table_at(pyproject, "build-system").get("requires")) or ["setuptools"]
    if any("setuptools" in each for each in build):
        build.append("wheel")
    if any(each.startswith(("hatchling", "pdm")) for each in build):
        build.append("editables")
    build += [
        name for name in ("setuptools_scm", "pbr", "Cython") if re.search(rf"\b{name}\b", setup.replace("-", "_"))
    ]
    python = re.search(r"python_requires\s*=\s*['\"]?([<>=!~][^'\"\n]*)", setup)
    poetry_python = str(table_at(poetry, "dependencies").get("python", "")).replace("^", ">=")
    installable = bool(
        project or poetry or "setup.py" in texts or "[metadata]" in setup or table_at(pyproject, "tool", "flit")
    )
    own = [project.get(key) for key in ("name", "dependencies", "optional-dependencies", "dynamic")]
    own += [poetry.get("dependencies"), poetry.get("extras"), table_at(pyproject, "tool", "flit", "metadata")]
    computed = not project or "dependencies" in str(project.get("dynamic"))
    return Declared(
        tests=_needs(texts, pyproject, _FOR_TESTS),
        development=_needs(texts, pyproject, _FOR_TESTS + _FOR_DEVELOPMENT),
        mentioned=_mentioned(texts, pyproject),
        django_settings=_django_settings(tree, texts),
        build=_valid(build) if installable else (),
        pins=_pins(texts),
        requires_python=str(project.get("requires-python") or (python[1] if python else poetry_python)),
        installable=installable,
        versioned_by_git=bool(re.search(r"scm|vcs|pbr|versioning", " ".join(build))),
        metadata=json.dumps([own, texts if computed else ""], default=str, sort_keys=True),
        paths=tuple(texts),
    )


def _needs(texts: Mapping[str, str], pyproject: dict[str, Any], names: tuple[str, ...]) -> Needs:
    tool = table_at(pyproject, "tool")
    tox = _tox(texts, tool)
    names += tuple(tox["dependency_groups"])
    lines = _included(texts, "", tox["deps"], set())
    for name in names:
        lines += _group(table_at(pyproject, "dependency-groups"), name, set())
        lines += table_at(tool, "poetry", "group", name, "dependencies")
        lines += _strings(table_at(tool, "pdm", "dev-dependencies").get(name))
        lines += _strings(table_at(tool, "hatch", "envs", name).get("dependencies"))
    if "dev" in names:
        pipfile = _toml(texts.get("Pipfile"))
        lines += [
            *table_at(tool, "poetry", "dev-dependencies"),
            *table_at(pipfile, "packages"),
            *table_at(pipfile, "dev-packages"),
        ]
        lines += _strings(table_at(tool, "uv").get("dev-dependencies"))
        lines += _strings(table_at(tool, "hatch", "envs", "default").get("dependencies"))
        for listed in re.findall(r"tests_require\s*=\s*\[([^\]]*)\]", texts.get("setup.py", "")):
            lines += re.findall(r"['\"]([^'\"]+)['\"]", listed)
    for path in filter(_REQUIREMENTS.fullmatch, texts):
        purpose = re.sub(r"requirements?|\.\w+$|[\W_]", "", path.lower())
        compiled_twin = path.endswith(".in") and f"{path[:-3]}.txt" in texts
        if purpose in names + _FOR_RUNNING and not compiled_twin:
            lines += _included(texts, "", [f"-r {path}"], set())
    wanted = (line for line in _valid(lines) if not _NOT_FOR_TESTS.match(line.lower()))
    own = (found[1] for line in lines if (found := re.fullmatch(r"(?:-e ?)?\./?\[(.*)\]", line)))
    listed = {extra for extra in re.findall(r"[\w.-]+", " ".join(own)) if not _NOT_A_FEATURE.fullmatch(extra)}
    extras = {*names, *tox["extras"], *listed}
    return Needs(tuple(wanted), tuple(sorted(extra for extra in extras if re.fullmatch(r"\w[\w.-]*", extra))))


def _mentioned(texts: Mapping[str, str], pyproject: dict[str, Any]) -> tuple[str, ...]:
    groups = [table_at(pyproject, "project", "optional-dependencies"), table_at(pyproject, "dependency-groups")]
    lines = [line for table in groups for group in table.values() for line in _strings(group)]
    lines += [re.sub(r"^[\w{},!-]+: ", "", line) for line in _tox(texts, table_at(pyproject, "tool"))["deps"]]
    lines += [f"-r {path}" for path in filter(_REQUIREMENTS.fullmatch, texts)]
    return tuple(
        sorted({canonicalize_name(Requirement(line).name) for line in _valid(_included(texts, "", lines, set()))})
    )


def _django_settings(tree: Tree, texts: Mapping[str, str]) -> str:
    if any(re.search("pytest.django", text) for text in texts.values()):
        return ""
    scripts = tree.texts(path for path in _DJANGO_RUNNERS if path in tree.sizes)
    found = re.search(r"""DJANGO_SETTINGS_MODULE["'\]]*\s*[,=]\s*["']?(\w+(\.\w+)*)""", "\n".join(scripts.values()))
    return found[1] if found else ""


def _tox(texts: Mapping[str, str], tool: dict[str, Any]) -> dict[str, list[str]]:
    keys = ("deps", "extras", "dependency_groups")
    found = {key: _strings(table_at(tool, "tox", "env_run_base").get(key)) for key in keys}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(texts.get("tox.ini", ""))
        for key in keys:
            value = parser.get("testenv", key, fallback="").replace("{toxinidir}/", "")
            found[key] += value.splitlines() if key == "deps" else re.findall(r"[\w-]+", re.sub(r".*:.*", "", value))
    return found


def _group(groups: dict[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    if name not in seen and isinstance(groups.get(name), list):
        seen.add(name)
        for entry in groups[name]:
            yield from (
                _group(groups, str(entry.get("include-group")), seen) if isinstance(entry, dict) else [str(entry)]
            )


def _included(texts: Mapping[str, str], folder: str, lines: Iterable[str], seen: set[str]) -> list[str]:
    """Returns the lines of a requirements file, with those of the files that it includes."""
    found = []
    for line in lines:
        if include := re.match(r"\s*(?:-r|--requirement)[ =]*(\S+)", line):
            path = posixpath.normpath(posixpath.join(folder, include[1]))
            if path not in seen:
                seen.add(path)
                found += _included(texts, posixpath.dirname(path), texts.get(path, "").splitlines(), seen)
        else:
            found.append(re.split(r"(?:^|\s)(?:#|--|\\$)", line)[0].strip())
    return found


def _pins(texts: Mapping[str, str]) -> tuple[str, ...]:
    packages = [each for name in _LOCKS for each in _toml(texts.get(name)).get("package", []) if isinstance(each, dict)]
    pins = [
        (str(each.get("name")), f"=={each.get('version')}")
        for each in packages
        if "registry" in each.get("source", ["registry"])
    ]
    with suppress(ValueError, AttributeError):
        pipfile = json.loads(texts.get("Pipfile.lock", "{}"))
        pins += [
            (name, each.get("version", ""))
            for name, each in {**pipfile.get("develop", {}), **pipfile.get("default", {})}.items()
        ]
    # A package that is locked twice has one version for each platform or interpreter; the date then chooses.
    times = Counter(canonicalize_name(name) for name, _ in set(pins))
    kept = (name + version for name, version in pins if times[canonicalize_name(name)] == 1)
    return _valid(pin for pin in kept if not _NOT_FOR_TESTS.match(pin.lower()))


def _valid(lines: Iterable[str]) -> tuple[str, ...]:
    found = set()
    for line in lines:
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if requirement.name != "python" and not (requirement.url or "").startswith(("file:", "{", ".")):
                found.add(str(requirement))
    return tuple(sorted(found))


@lru_cache(maxsize=8)  # neighbouring commits mostly have the same lock file, which is large
def _toml(text: str | None) -> dict[str, Any]:
    try:
        return tomllib.loads(text or "")
    except tomllib.TOMLDecodeError:
        return {}


def _strings(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
