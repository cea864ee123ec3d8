"""Rust: locked crates, compiled once for the tasks that share them, and tests that may be inside the source."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from r2e_assets.core.records import Recipe, TestConfig
from r2e_assets.core.templating import render
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup, numbers, toml_name
from r2e_assets.languages.locks import resolve
from r2e_assets.languages.path_rules import PathRules
from r2e_assets.languages.rust.cheats import CHEATS
from r2e_assets.languages.rust.code_syntax import CODE
from r2e_assets.languages.rust.reproducing import REPRODUCING
from r2e_assets.languages.rust.test_syntax import GRAMMAR, SYNTAX
from r2e_assets.languages.stubs import new_items
from r2e_assets.languages.syntax import Definition
from r2e_assets.languages.test_ids import TestIds
from verifier.paths import owner
from verifier.runners.cargo_inline import DOC_PREFIX, restore, split

_DEFAULT_VERSION, _YEAR_OF_DEFAULT_VERSION = "1.100", 2026
_MANIFEST, _LOCK = "Cargo.toml", "Cargo.lock"
_ENV = {
    "CARGO_BUILD_RUSTFLAGS": "--cap-lints=warn",  # old code that denies warnings would not pass a newer compiler
    "CARGO_HOME": "/opt/env/cargo",
    "CARGO_INCREMENTAL": "0",
    "CARGO_NET_OFFLINE": "true",
    "CARGO_PROFILE_DEV_DEBUG": "0",
    "CARGO_TARGET_DIR": "/opt/env/target",
}
# rustup would try to download the toolchain that a repository names, so the image's own comes before it on the path.
_TOOLS = 'ln -s "$(rustc --print sysroot)" /opt/rust'


def setups(job: Job) -> Iterator[Callable[[], Setup]]:
    has_features = any(manifest.get("features") for manifest in _manifests(job.head).values())
    # Crates are locked as of the end of the commit's year, which its neighbours share. Old ones may no longer compile.
    for year in (job.date.year, max(job.date.year + 1, _YEAR_OF_DEFAULT_VERSION)):
        yield partial(_setup, job, "", year)
        if has_features:
            yield partial(_setup, job, "--all-features", year)


def _setup(job: Job, features: str, year: int) -> Setup:
    manifests = _manifests(job.head)
    declared = "\n".join(job.head.texts(manifests).values())
    least = max(re.findall(r"""(?m)^rust-version\s*=\s*["'](\d+\.\d+)""", declared), key=numbers, default="")
    bare = job.runtime("rust", "rust", _DEFAULT_VERSION, least).replace(env=_ENV, tools=_TOOLS, path=("/opt/rust/bin",))
    # The agent works with the base's crates, and the hidden tests run with those of the change.
    base, head = (_skeleton(job, bare, tree, year) for tree in (job.base, job.head))
    sides = {"base": base} if base == head else {"base": base, "head": head}

    code = [path for path in job.code_paths if path.endswith(".rs")]
    before, after = ({path: split(text)[1] for path, text in tree.texts(code).items()} for tree in (job.base, job.head))
    inline = {path: tests for path, tests in after.items() if tests != before.get(path, "")}
    targets = (*(path for path in job.test_paths if path.endswith(".rs")), *inline)
    packages = sorted({posixpath.join(owner(path, _MANIFEST, head), _MANIFEST) for path in targets or [""]})
    recipe = bare.replace(
        files={f"{side}/{path}": text for side, files in sides.items() for path, text in files.items()},
        install=render(__package__, "install.sh", sides=list(sides), packages=packages, features=features),
        build=f"cp /opt/env/deps/base.lock {_LOCK}\n{job.override.install}",
    )
    tests = TestConfig(
        runner="cargo",
        command=f"cargo test {features}" if features else "",
        rebuild=f"cp /opt/env/deps/{list(sides)[-1]}.lock {_LOCK}",
        needs=("cargo",),
        targets=targets,
        inline=inline,
        inline_runner="cargo",
        protect=tuple(path for path, kind in _named_files(manifests).items() if kind in ("build", "test")),
    )
    return Setup(recipe, tests)


def _skeleton(job: Job, recipe: Recipe, tree: Tree, year: int) -> dict[str, str]:
    """Returns the manifests and the lock, with an empty program for each target, to compile the dependencies."""
    manifests = _manifests(tree)
    names = {target.get("name") for manifest in manifests.values() for _, target in _targets(manifest)}
    named = _named_files(manifests)
    files = tree.texts([*manifests, _LOCK])
    for path in tree.paths:
        found = re.search(r"(?:^|/)(?:src/(?:lib|main)|(?:bin|tests|benches|examples)/([^/]+)(?:/main)?)\.rs$", path)
        if path in named or (found and (not found[1] or found[1] in names)):
            files[path] = "fn main() {}\n"
    files |= {path: "fn main() {}\n" for path in tree.paths if re.search(r"(^|/)(?<!src/)build\.rs$", path)}
    inputs = {f"project/{path}": text for path, text in files.items()}
    return files | resolve(job.sandbox, recipe, tree, render(__package__, "lock.sh", year=year), inputs)


def _manifests(tree: Tree) -> dict[str, dict[str, Any]]:
    found = {}
    for path, text in tree.texts(path for path in tree.paths if posixpath.basename(path) == _MANIFEST).items():
        with suppress(tomllib.TOMLDecodeError):
            found[path] = tomllib.loads(text)
    return found


def _targets(manifest: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "build", {"path": manifest.get("package", {}).get("build")}
    yield "lib", manifest.get("lib", {})
    for kind in ("bin", "test", "bench", "example"):
        yield from ((kind, target) for target in manifest.get(kind, []))


def _named_files(manifests: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Returns the kind of each target whose file a manifest spells out."""
    return {
        posixpath.normpath(posixpath.join(posixpath.dirname(path), target["path"])): kind
        for path, manifest in manifests.items()
        for kind, target in _targets(manifest)
        if isinstance(target.get("path"), str)
    }


def definitions(path: str, text: str) -> dict[str, Definition]:
    return GRAMMAR.definitions(restore(text, "")) if path.endswith(".rs") else {}


def modules(path: str, text: str) -> Iterator[str]:
    """Yields the files that may hold the modules which this one declares, but for those that only tests have."""
    for attributes, name in re.findall(r"(?m)^((?:#\[.*\]\s*)*)(?:pub(?:\(\w+\))? )?mod (\w+);", text):
        for folder in (posixpath.dirname(path), path.removesuffix(".rs")) if "test" not in attributes else ():
            yield from (posixpath.join(folder, f"{name}.rs"), posixpath.join(folder, name, "mod.rs"))


def stub(path: str, old: str, new: str) -> str:
    return old + new_items(GRAMMAR, restore(old, ""), restore(new, ""), "{ unimplemented!() }") if old else ""


class CargoIds(TestIds):
    are_made_at_run_time = False

    def is_an_example(self, test: str) -> bool:
        return DOC_PREFIX in test

    def run_with(self, path: str) -> str:
        return re.sub(r"(^|/)src/.*", r"\1src", path)


LANGUAGE = Language(
    name="rust",
    suffixes=(".rs",),
    markers=(_MANIFEST,),
    paths=PathRules(
        tests=(r"(^|/|_)tests?\.rs$",),
        settings=(
            r"(^|/)(Cargo\.(toml|lock)|rust-toolchain(\.toml)?)$",
            r"(^|/)(?<!src/)build\.rs$",
            r"(^|/)\.cargo(/|$)",  # a link can stand for the folder
        ),
    ),
    runner="cargo",
    setups=setups,
    definitions=definitions,
    test_ids=CargoIds(),
    test_syntax=lambda path: SYNTAX,
    code_syntax=lambda path: CODE,
    has_coverage=False,
    reproducing=REPRODUCING,
    holds_tests=lambda path, text: bool(re.search(r"(?m)^\s*#\[(\w+::)*(rs)?test\b", text)),
    imports=modules,
    stub=stub,
    cheats=CHEATS,
    ecosystem="crates.io",
    package_names={_MANIFEST: toml_name("package")},
    manifests=r"Cargo\.toml",
    split_inline=split,
)
