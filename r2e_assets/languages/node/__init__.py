"""JavaScript and TypeScript: the repository's lock, or else one as of the commit's date, and its own test framework."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import yaml

from r2e_assets.core.errors import Inconclusive
from r2e_assets.core.nested import table_at
from r2e_assets.core.records import Recipe, TestConfig
from r2e_assets.core.templating import render
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup
from r2e_assets.languages.locks import resolve
from r2e_assets.languages.node.cheats import CHEATS
from r2e_assets.languages.node.code_syntax import code_of
from r2e_assets.languages.node.reproducing import REPRODUCING
from r2e_assets.languages.node.test_syntax import grammar_of, syntax_of
from r2e_assets.languages.path_rules import PathRules
from r2e_assets.languages.syntax import Definition
from r2e_assets.sandbox.failures import BuildFailed
from verifier.paths import PathClasses
from verifier.runners.jest import FRAMEWORKS, SUFFIXES, framework_in, holds_tests, imported_framework

_DEFAULT_VERSION = "26"
_MANIFEST = "package.json"
_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "npm-shrinkwrap.json", "package-lock.json")
_BESIDE_A_LOCK = re.compile(r"\.npmrc|pnpm-workspace\.yaml|(\.yarn/)?patches/[^/]+\.patch")
# Without a manifest's other fields more tasks share an install, and its own scripts do not run there.
_INSTALL_FIELDS = re.compile(r"name|private|workspaces|overrides|resolutions|pnpm|\w*[dD]ependencies(Meta)?")
_GRACE = timedelta(days=90)
_PNPM_FOR_LOCK = {"5.3": "6.35.1", "5.4": "7.33.7", "6.0": "8.15.9"}
_SETUP_FILES = re.compile(
    r"""(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|require|file)["']?\s*:\s*(\[[^\]]*\]|\S+)"""
    r"|(?:^|\s)(?:-[cr]|--(?:require|import|file|config|opts))[ =](\S+)"
)


def setups(job: Job) -> Iterator[Callable[[], Setup]]:
    attempt = partial(_setup, job)
    if not any(name in job.head.sizes for name in _LOCKS):
        yield partial(attempt, lean=True)
    yield attempt
    if "build" in table_at(_manifest(job.head), "scripts"):
        yield partial(attempt, build="npm run build")


def _setup(job: Job, lean: bool = False, build: str = "") -> Setup:
    """The change's own manifest is among the hidden files, so its dependencies are the ones to install."""
    tree = job.head
    texts = tree.texts(path for path in job.test_paths if path.endswith(SUFFIXES))
    targets = tuple(path for path, text in texts.items() if holds_tests(path, text))
    command = job.override.test or _command(tree, [texts[path] for path in targets])
    bare = job.runtime("node", "node", _DEFAULT_VERSION)
    members = _members(tree)
    manifests = {
        posixpath.join(folder, _MANIFEST): _for_install(tree, folder, bool(members)) for folder in ["", *members]
    }
    lock = next((name for name in _LOCKS if name in tree.sizes), "")
    if lean and not members:
        manifests[_MANIFEST]["devDependencies"] = _used(tree, manifests[_MANIFEST], command)
    files = {path: json.dumps(manifest, indent=1) for path, manifest in manifests.items()}
    if lock:
        files |= tree.texts([lock, *filter(_BESIDE_A_LOCK.fullmatch, tree.paths)])
    else:
        files |= _lock(job, bare, files)
    link = render(__package__, "link.sh", folders=["", *members])
    recipe = bare.replace(
        env={"npm_config_update_notifier": "false"},
        path=("/opt/env/tools/bin",),
        files={f"project/{path}": text for path, text in files.items()},
        install=render(__package__, "install.sh", manager=_manager(tree, lock, files.get(lock, ""))),
        build=f"{link}{job.override.install}",
    )
    tests = TestConfig(
        runner="jest",
        command=command,
        rebuild=f"{link}{build}",
        needs=("node",),
        targets=targets,
        protect=_setup_files(tree, command, job.path_classes),
    )
    return Setup(recipe, tests)


def _command(tree: Tree, tests: list[str]) -> str:
    """Returns the part of the package's scripts that calls the framework, without linters and coverage tools."""
    manifest = _manifest(tree)
    imported = next(filter(None, map(imported_framework, tests)), "")
    scripts = table_at(manifest, "scripts")
    for name in sorted(scripts, key=lambda name: (not re.fullmatch(r"test|tests-only|(test:)?unit", name), len(name))):
        for part in re.split(r"&&|\|\|?|;", str(scripts[name])):
            with suppress(ValueError):
                words = shlex.split(part)
                framework, at = framework_in(words)
                if framework and imported in ("", framework):
                    variables = [word for word in words[:at] if re.match(r"\w+=", word)]
                    start = next((n for n, word in enumerate(words[:at]) if word in ("node", "tsx")), at)
                    # The shell expands what the script left unquoted.
                    rest = (word if f" {word} " in f" {part} " else shlex.quote(word) for word in words[start:])
                    return " ".join([*(["env", shlex.join(variables)] if variables else []), *rest])
    framework = imported or next((name for name in FRAMEWORKS if name in _dependencies(manifest)), "")
    if not framework:
        raise Inconclusive("unsupported_runner", f"the tests use none of {', '.join(FRAMEWORKS)}: give an override")
    return "node --test" if framework == "node:test" else framework


def _used(tree: Tree, manifest: dict[str, Any], command: str) -> dict[str, Any]:
    """Returns the development dependencies that the code or the command names. The rest are mostly linters."""
    code = (path for path in tree.paths if path.endswith(SUFFIXES) and not re.search(r"^\.|eslint|^dist/", path))
    quoted = set(re.findall(r"""["']((?:@[\w.-]+/)?[\w.-]+)["'/]""", "\n".join(tree.texts(code).values())))
    named = quoted | set(re.findall(r"(?:@[\w.-]+/)?[\w.-]+", command))
    return {name: wanted for name, wanted in table_at(manifest, "devDependencies").items() if name in named}


def _lock(job: Job, recipe: Recipe, files: dict[str, str]) -> dict[str, str]:
    """The commits of one quarter share a lock while they want the same."""
    inputs = {f"project/{path}": text for path, text in files.items()}
    quarter = datetime(job.date.year, (job.date.month - 1) // 3 * 3 + 1, 1, tzinfo=UTC)
    wanted, since = _dependencies(json.loads(files[_MANIFEST])).items(), job.date
    history = job.head.mirror.text("log", "-50", "--format=%H %ct", job.head.commit, "--", _MANIFEST)
    for commit, seconds in map(str.split, history.splitlines()):
        if since <= quarter or not wanted <= _dependencies(_manifest(job.head.mirror.tree(commit))).items():
            break
        since = min(since, datetime.fromtimestamp(int(seconds), UTC))
    for before in (max(since, quarter), job.date):
        with suppress(BuildFailed):
            return resolve(job.sandbox, recipe, job.base, render(__package__, "lock.sh", before=before), inputs)
    # A commit can be dated before a release that it needs.
    lock = resolve(job.sandbox, recipe, job.base, render(__package__, "lock.sh", before=job.date + _GRACE), inputs)
    if f'node_modules/{_manifest(job.head).get("name")}"' in lock["package-lock.json"]:
        raise BuildFailed("the dependencies hold a later release of the project itself, which may have the fix")
    return lock


def _dependencies(manifest: dict[str, Any]) -> dict[str, Any]:
    return {**table_at(manifest, "dependencies"), **table_at(manifest, "devDependencies")}


def _manager(tree: Tree, lock: str, text: str) -> str:
    """Returns the package manager that reads this lock, as npm names it, or nothing for npm itself."""
    named = re.match(r"(pnpm|yarn)@(\d+\.\d+\.\d+)", str(_manifest(tree).get("packageManager")))
    version = named[2] if named and lock.startswith(named[1]) else ""
    if lock == "pnpm-lock.yaml":
        form = "".join(re.findall(r"lockfileVersion: '?([\d.]+)", text)[:1])
        return f"pnpm@{version or _PNPM_FOR_LOCK.get(form, '9.15.9')}"
    if lock == "yarn.lock":
        return f"@yarnpkg/cli-dist@{version or '4.9.2'}" if "\n__metadata:" in text else "yarn@1.22.22"
    return ""


def _members(tree: Tree) -> list[str]:
    """Returns the folders of a workspace's packages."""
    patterns = _manifest(tree).get("workspaces")
    with suppress(yaml.YAMLError):
        patterns = yaml.safe_load("".join(tree.texts(["pnpm-workspace.yaml"]).values())) or patterns
    patterns = patterns.get("packages") if isinstance(patterns, dict) else patterns
    globs = [posixpath.normpath(str(each)) for each in patterns] if isinstance(patterns, list) else []
    folders = (posixpath.dirname(path) for path in tree.paths if path.endswith(f"/{_MANIFEST}"))
    return [folder for folder in folders if any(fnmatchcase(folder, glob) for glob in globs)]


def _for_install(tree: Tree, folder: str, in_workspace: bool) -> dict[str, Any]:
    fields = _manifest(tree, folder).items()
    return {
        key: value for key, value in fields if _INSTALL_FIELDS.fullmatch(key) or (in_workspace and key == "version")
    }


def _setup_files(tree: Tree, command: str, classes: PathClasses) -> tuple[str, ...]:
    """Returns the files that the framework's settings tell it to load. They decide how the tests run."""
    settings = (path for path in tree.paths if re.search(r"jest|vite|mocha", path) and classes.is_protected(path))
    text = "\n".join([command, json.dumps(table_at(_manifest(tree), "jest")), *tree.texts(settings).values()])
    values = " ".join(map("".join, _SETUP_FILES.findall(text + json.dumps(table_at(_manifest(tree), "mocha")))))
    names = {posixpath.normpath(name) for name in re.findall(r"[\w./-]+", values.replace("<rootDir>", "."))}
    return tuple(path for path in tree.paths if path in names or posixpath.splitext(path)[0] in names)


def _manifest(tree: Tree, folder: str = "") -> dict[str, Any]:
    with suppress(ValueError):
        found = json.loads("".join(tree.texts([posixpath.join(folder, _MANIFEST)]).values()))
        return found if isinstance(found, dict) else {}
    return {}


def definitions(path: str, text: str) -> dict[str, Definition]:
    found = grammar_of(path).definitions(text) if path.endswith(SUFFIXES) else {}
    return {name: each for name, each in found.items() if name != "exports" or each.parameters}


def imported_files(path: str, text: str) -> Iterator[str]:
    for name in re.findall(r"""(?:require\(|from |^import )\s*["'](\.[^"'\n]*)["']""", text, re.MULTILINE):
        stem = re.sub(r"\.[cm]?js$", "", posixpath.normpath(posixpath.join(posixpath.dirname(path), name)))
        yield from (f"{stem}{index}{suffix}" for index in ("", "/index") for suffix in SUFFIXES)


def stub(path: str, old: str, new: str) -> str:
    """A name that `require` does not find is only undefined, so just the exports of an ES module need a stub."""
    exported = r"(?m)^export (?:async )?(?:function\*?|class|const|let|var|enum) (\w+)"
    names = sorted(set(re.findall(exported, new)) - set(re.findall(r"\w+", old)))
    return old + "".join(f"\nexport const {name} = undefined;\n" for name in names)


LANGUAGE = Language(
    name="node",
    suffixes=SUFFIXES,
    markers=(_MANIFEST,),
    paths=PathRules(
        tests=(r"(^|/)tests?\.[cm]?[jt]s$", r"([.-](test|spec)\.[cm]?[jt]sx?|\.test-d\.ts)$"),
        settings=(
            r"(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(lock|workspace)\.yaml)$",
            r"(^|/)(\.(npmrc|yarnrc|nycrc|taprc|swcrc|mocharc|babelrc|postcssrc)[^/]*|setupTests\.\w+)$",
            r"(^|/)(jest|vitest|vite|babel|postcss|rollup|tsup|webpack)\.(config|setup|workspace|projects)\.[^/]+$",
            r"(^|/)tsconfig[^/]*\.json$",
            r"(^|/)node_modules(/|$)",  # a link can stand for the folder
        ),
    ),
    runner="jest",
    setups=setups,
    definitions=definitions,
    test_syntax=syntax_of,
    code_syntax=code_of,
    reproducing=REPRODUCING,
    holds_tests=holds_tests,
    imports=imported_files,
    stub=stub,
    cheats=CHEATS,
    ecosystem="npm",
    package_names={_MANIFEST: r'"name"\s*:\s*"([^"]+)'},
    manifests=r"package\.json",
    bundles=r"^(dist|build|umd)/.*\.([cm]?js|map)$|\.(min|bundle|umd)\.[cm]?js$|\.[cm]?js\.map$",
)
