"""`go test -json`. A test's id is its package, `::`, and its name with those of its parents."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from typing import Container, Iterable, Iterator

from verifier import workspace
from verifier.paths import owner
from verifier.runners import Run, announced, json_lines, tracked

NAME = "go"
HAS_CANARY = True
CANARY_EXIT_CODES = (1,)

_OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_FLAGS = ("-json", "-count=1", "-vet=off")
_GO_TEST = 'go test -exec="$R2E_EXEC"'
_RUNS = r"(?:Test|Example|Fuzz|Benchmark)\w*"
_MAX_PATTERN_CHARS = 30_000
_IGNORED = re.compile(r"(^|/)(testdata/|vendor/|[._])")  # by Go itself
_NOT_CODE = re.compile(r"""(?s)`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//[^\n]*|/\*.*?\*/""")
_FOLD = "\0"  # no Go file may hold it
# Go runs examples after all tests, and the last file's last. So this one also shows that the process lived to the end.
_CANARY = """package {package}_test

import "testing"

func Test_{name}(t *testing.T) {{ t.Fail() }}

func Example_{name}() {{
	// Output: {name}
}}
"""


def prepare(run: Run) -> str:
    config = run.config
    run.announce()
    paths = tracked(run, ("_test.go", "go.mod"))
    tests = [path for path in paths if path.endswith("_test.go") and not _IGNORED.search(path)]
    wanted = set() if config["command"] else {os.path.dirname(path) for path in config["targets"]}
    packages: dict[str, list[str]] = {}
    for path in tests:
        if not wanted or os.path.dirname(path) in wanted:
            packages.setdefault(os.path.dirname(path), []).append(path)
    pattern = "" if config["command"] else _pattern(config["targets"], config["only"])
    modules: dict[str, list[str]] = {}
    for folder, files in packages.items():
        texts = {path: _folded(workspace.read(path).decode(errors="surrogateescape")) for path in files}
        unused = _unused(texts.values(), pattern)
        for path, text in texts.items():
            if text:
                edited = _marked(_without(unused, text), run.canary)
                run.edit(path, edited.replace(_FOLD, "\n").encode(errors="surrogateescape"))
        source = _CANARY.format(package=_package(files), name=run.canary)
        run.edit(os.path.join(folder, f"zzzz{run.canary}_test.go"), source.encode())
        module = owner(files[0], "go.mod", paths)
        modules.setdefault(module, []).append("./" + os.path.relpath(f"/{folder}", f"/{module}"))

    command = config["command"]
    if command:
        run.env["GOFLAGS"] = " ".join([os.environ.get("GOFLAGS", ""), *_FLAGS])
    else:
        flags = [*_FLAGS, f"-run={pattern}"] if pattern else _FLAGS
        run.env["R2E_EXEC"] = "env"  # what starts a test binary
        if "GOGC" not in os.environ:  # the compiler is quicker with less garbage collection
            run.env.update(GOGC="400", R2E_EXEC="env -u GOGC")
        each = (
            f"(cd {shlex.quote('./' + module)} && {_GO_TEST} {shlex.join([*flags, *folders])}) || status=$?\n"
            for module, folders in modules.items()
        )
        command = f"status=0\n{''.join(each)}exit $status"
    return f'set -o pipefail; (\n{command}\n) | tee "$R2E_REPORT"'


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    """Results travel on the test process's own output, where the source can print too.

    So a pass counts only if the test's function gave its mark, and the package's canary ran at the end.
    """
    canary, events, started = announced(report), [], set()
    for event in json_lines(report):
        package, action = str(event.get("Package")), str(event.get("Action"))
        if action in _OUTCOMES:
            events.append((package, str(event.get("Test") or ""), _OUTCOMES[action]))
        elif f"{canary} starts " in str(event.get("Output")):
            started.add((package, str(event["Output"]).split()[-1]))
    finished = {package for package, test, _ in events if test == f"Example_{canary}"}
    for package, test, status in events:
        believed = package in finished and (package, test.partition("/")[0]) in started
        if test and (status != "passed" or believed or canary in test):
            yield f"{package}::{test}", status
        elif not test and package not in finished and status != "skipped":
            yield package, "error"


def _folded(text: str) -> str:
    """Puts each raw string on one line, so that no code which a test only quotes is taken for its own."""
    return _NOT_CODE.sub(lambda found: found[0].replace("\n", _FOLD) if found[0][0] == "`" else found[0], text)


def _marked(text: str, canary: str) -> str:
    """Makes each test say that it started, in words that a patch cannot know. No line moves."""
    text = re.sub(r"(?m)^func (Example\w*)\(\) \{", rf'\g<0> println("{canary} starts \1");', text)
    text = re.sub(r"(?m)^(func (?:Test|Fuzz)\w*\()_? ?\*", rf"\1{canary} *", text)
    return re.sub(
        r"(?m)^func ((?:Test|Fuzz)\w*)\((\w+) \*(\w+\.)?[TF]\)\s*\{", rf'\g<0> \2.Log("{canary} starts \1");', text
    )


def _pattern(targets: list[str], only: dict[str, list[str]]) -> str:
    """Matches the names of these files' tests, their twins and the canary. A file of helpers may matter to any test."""
    names = [only.get(path) or _tests_in(workspace.read(path).decode(errors="replace")) for path in targets]
    choice = "|".join(name for each in names for name in each)
    is_usable = names and all(names) and len(choice) < _MAX_PATTERN_CHARS
    return f"^(({choice})(_[a-z]{{8}})?|(Test|Example)_[a-z]+)$" if is_usable else ""


def _tests_in(text: str) -> list[str]:
    serves_others = re.search(r"(?m)^func (TestMain\(|\(.*\) Test)", text)
    return [] if serves_others else re.findall(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(", text)


def _unused(texts: Iterable[str], pattern: str) -> set[str]:
    """Returns a package's tests that are not to run, and that nothing else names."""
    uses = Counter(name for text in texts for name in re.findall(rf"\b{_RUNS}", re.sub(r"(?m)^\s*//.*", "", text)))
    return {name for name, count in uses.items() if count == 1 and not re.match(pattern, name)} - {"TestMain"}


def _without(names: Container[str], text: str) -> str:
    """A function named `_` keeps its imports in use, but is not compiled. That is most of a short run's time."""
    return re.sub(rf"(?m)^func ({_RUNS})\(", lambda found: "func _(" if found[1] in names else found[0], text)


def _package(files: list[str]) -> str:
    """Returns the name that these test files share. One that is left out of the build may have another."""
    texts = sorted((workspace.read(path).decode(errors="replace") for path in files), key=lambda text: "build " in text)
    found = re.search(r"(?m)^package\s+(\w+?)(_test)?\b", re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", texts[0]))
    return found[1] if found else "main"
