"""Go: the modules that go.sum locks, a warm build cache, and `go test -json`."""

import posixpath
import re
from collections.abc import Callable, Iterator

from r2e_assets.core.records import TestConfig
from r2e_assets.core.templating import render
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup, numbers
from r2e_assets.languages.go.cheats import CHEATS
from r2e_assets.languages.go.code_syntax import CODE
from r2e_assets.languages.go.reproducing import REPRODUCING
from r2e_assets.languages.go.test_syntax import GRAMMAR, SYNTAX
from r2e_assets.languages.path_rules import PathRules
from r2e_assets.languages.stubs import new_items
from r2e_assets.languages.syntax import Definition
from r2e_assets.languages.test_ids import TestIds
from verifier.paths import owner

_DEFAULT_VERSION = "1.27"
_MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")
_IMPORT = re.compile(r"(?ms)^import\s*(\(.*?^\)|[^\n]*)")
_ENV = {
    "GOCACHE": "/opt/env/cache",
    "GOFLAGS": "-buildvcs=false -modcacherw",
    "GOMODCACHE": "/opt/env/modules",
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
}
_VENDORED = ("vendor", "vendor/*", "*/vendor", "*/vendor/*")  # Go prefers these to the locked modules


def setups(job: Job) -> Iterator[Callable[[], Setup]]:
    yield lambda: _setup(job)


def _setup(job: Job) -> Setup:
    # The agent works with the base's modules, and the hidden tests run with those of the change.
    base, head = _manifests(job.base), _manifests(job.head)
    sides = {"base": base} if base == head else {"base": base, "head": head}
    modules = sorted({"", *(owner(path, "go.mod", head) for path in job.test_paths)})
    declared = "\n".join(head.get(posixpath.join(folder, "go.mod"), "") for folder in modules)
    least = max(re.findall(r"(?m)^go\s+(\d+\.\d+)", declared), key=numbers, default="")
    own = tuple(f"{name}/" for name in re.findall(r'(?m)^module\s+"?([^\s"]+)', "\n".join(head.values())))
    # The standard library is only warmed, so its list can be an older commit's, which more tasks share.
    anchor = job.base.mirror.text("log", "-1", "--format=%H", job.base.commit, "--", *base)
    wanted = {
        "testing/internal/testdeps",
        *(name for name in _imports(job.base.mirror.tree(anchor)) if _is_standard(name)),
    }
    wanted |= {name for tree in (job.base, job.head) for name in _imports(tree) if not _is_standard(name)}
    files = {f"{side}/{path}": text for side, texts in sides.items() for path, text in texts.items()}
    folders = [posixpath.join(side, folder) for side in sides for folder in modules]
    recipe = job.runtime("go", "golang", _DEFAULT_VERSION, least).replace(
        env=_ENV,
        files={
            **files,
            "imports.txt": "".join(f"{name}\n" for name in sorted(wanted) if not f"{name}/".startswith(own)),
        },
        install=render(
            __package__, "install.sh", folders=[each for each in folders if posixpath.join(each, "go.mod") in files]
        ),
        build=job.override.install,
    )
    targets = tuple(path for path in job.test_paths if path.endswith("_test.go") and "/testdata/" not in f"/{path}")
    return Setup(recipe, TestConfig(runner="gotest", needs=("go",), targets=targets, protect=_VENDORED))


def _manifests(tree: Tree) -> dict[str, str]:
    return tree.texts(
        path for path in tree.paths if posixpath.basename(path) in _MANIFESTS and "/testdata/" not in f"/{path}"
    )


def _imports(tree: Tree) -> set[str]:
    paths = (path for path in tree.paths if path.endswith(".go") and not re.search("(^|/)(vendor|testdata)/", path))
    clauses = "".join(clause for text in tree.texts(paths).values() for clause in _IMPORT.findall(text))
    return set(re.findall(r'"(\w[\w./~-]*)"', clauses))


def _is_standard(name: str) -> bool:
    return "." not in name.partition("/")[0]


def definitions(path: str, text: str) -> dict[str, Definition]:
    return GRAMMAR.definitions(text) if path.endswith(".go") else {}


def holds_tests(path: str, text: str) -> bool:
    is_read = path.endswith("_test.go") and "/testdata/" not in f"/{path}"
    return is_read and bool(re.search(r"(?m)^func (Test|Example|Fuzz)", text))


def imported_folders(path: str, text: str) -> Iterator[str]:
    """The module's own name is not known here, so each end of an import path may be the folder."""
    for name in re.findall(r'"(\w[\w./~-]*)"', "".join(_IMPORT.findall(text))):
        if not _is_standard(name):
            yield from (f"{name[slash.end() :]}/" for slash in re.finditer("/", name))


def stub(path: str, old: str, new: str) -> str:
    """Go refuses an import that is not used, so the stub takes only those that its new items name."""
    added = new_items(GRAMMAR, old, new, '{ panic("stub") }')
    clause = re.search(r"(?m)^package \w+.*\n", old or new)
    if not clause or (old and not added):
        return old
    imports = re.findall(r'(?:(\w+) )?("(?:[^"]*/)?([^"/]+)")', "".join(_IMPORT.findall(new)).replace("import ", ""))
    needed = [
        f"import {alias} {name}\n" for alias, name, last in imports if f"{alias or last}." in added and name not in old
    ]
    return "".join([(old or new)[: clause.end()], *needed, old[clause.end() :], added])


class GoIds(TestIds):
    def picked_by(self, test: str) -> str:
        return super().picked_by(test).partition("/")[0]

    def run_with(self, path: str) -> str:
        return posixpath.dirname(path)


LANGUAGE = Language(
    name="go",
    suffixes=(".go",),
    markers=("go.mod", "go.work"),
    paths=PathRules(tests=(r"_tests?\.go$",), settings=(r"(^|/)go\.(mod|sum|work|work\.sum)$",)),
    runner="gotest",
    setups=setups,
    definitions=definitions,
    test_ids=GoIds(),
    test_syntax=lambda path: SYNTAX,
    code_syntax=lambda path: CODE,
    reproducing=REPRODUCING,
    holds_tests=holds_tests,
    imports=imported_folders,
    stub=stub,
    cheats=CHEATS,
    ecosystem="Go",
    package_names={"go.mod": r"(?m)^module\s+(\S+)"},
    manifests=r"go\.mod",
)
