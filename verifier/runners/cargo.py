"""`cargo test`, read from the test harness's log file, which nothing that a test prints can reach.

A test's id is its package, its binary (`lib`, `bin/NAME`, `test/NAME` or `doc`) and its path, joined by `::`.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from typing import Iterator

from verifier import workspace
from verifier.paths import owner
from verifier.runners import Run, announced, tracked
from verifier.runners.cargo_inline import DOC_PREFIX, Extras, restore, split, watched

NAME = "cargo"
HAS_CANARY = True
CANARY_EXIT_CODES = (101,)

# One for each macro, since the source can shadow them. The names sort first, so a later crash does not lose them.
_CANARY = """
#[test] fn _0{name}_assert() {{ assert!(1 > 2); }}
#[test] fn _0{name}_eq() {{ assert_eq!(1, 2); }}
#[test] fn _0{name}_ne() {{ assert_ne!(1, 1); }}
"""
# This takes any attribute that a patch left dangling, which could otherwise switch a test off.
_GUARD = "const _: () = ();\n"
_DOC_CANARY = "#[cfg(doctest)]\n/// ```\n/// assert_eq!(1, 2);\n/// ```\nmod {name} {{}}\n"
_HOLDS_TESTS = re.compile(r"(?m)^\s*#\[(\w+::)*(rs)?test\b")
_TEST_BINARY = re.compile(r"(^|/)tests/[^/]+(/main)?\.rs$")
_RESULT = re.compile(r"(ok|failed|ignored)(?::.*?)? (\S+|\S+ - \S*" + DOC_PREFIX + r"\w+ \(line \d+\).*)")
_OUTCOMES = {"ok": "passed", "failed": "failed", "ignored": "skipped"}


def prepare(run: Run) -> str:
    config = run.config
    words = shlex.split(config["command"] or "cargo test") if not re.search(r"[\n;&|]", config["command"]) else []
    if words[:2] != ["cargo", "test"]:
        return str(config["command"])
    run.announce()
    canary = _CANARY.format(name=f"{run.canary}_below")
    extras = Extras(_GUARD, canary, _CANARY.format(name=run.canary))
    paths = tracked(run, (".rs", "Cargo.toml"))
    packages = {owner(path, "Cargo.toml", paths) for path in config["targets"]}
    sources = [
        path
        for path in paths
        if path.endswith(".rs") and (not packages or owner(path, "Cargo.toml", paths) in packages)
    ]
    inline = _inline_tests(run, sources)
    examples, programs = [], []
    for path in sources:
        old = new = workspace.read(path).decode(errors="surrogateescape")
        if path in inline:
            tests = inline[path]
            if f"mod {DOC_PREFIX}" in tests and (not packages or path in config["targets"]):
                tests += _DOC_CANARY.format(name=DOC_PREFIX + run.canary)
                examples += re.findall(rf"(?m)^mod ({DOC_PREFIX}\w+)", tests)
            new = restore(old, tests, extras)
        elif _is_program(path, old, paths):
            new = watched(old, run.canary)
            programs.append(os.path.join(workspace.ROOT, path))
        elif run.paths.is_test(path) and (_HOLDS_TESTS.search(old) or _TEST_BINARY.search(path)):
            new += canary
        if old and new != old:
            run.edit(path, new.encode(errors="surrogateescape"))
    with open(f"{run.scratch}/plan.json", "w") as file:
        json.dump({"words": words, "targets": config["targets"], "examples": examples, "programs": programs}, file)
    run.env["RUST_BACKTRACE"] = "0"
    return f"python3 -IS {run.share('cargo_driver.py')} {run.scratch}/plan.json"


def put_back_inline_tests(run: Run) -> None:
    for path, tests in _inline_tests(run, tracked(run, (".rs",))).items():
        old = workspace.read(path).decode(errors="surrogateescape")
        if old and (new := restore(old, tests, Extras(_GUARD))) != old:
            run.edit(path, new.encode(errors="surrogateescape"))


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    """A pass counts only beside a canary, or below one in a module of tests. Any other may be the patch's own."""
    canary, binary, returned, results = announced(report), "", None, []
    lines = report.decode(errors="replace").split("\n")
    for line in lines:
        if line.startswith("binary "):
            binary = line[7:]
        elif line == "broken":
            yield binary, "error"
        elif line.startswith("exit "):  # of a program, which must also have come to the end of `main`
            yield f"{binary}::{canary}", "failed"
            yield f"{binary}::main", "passed" if line == "exit 0" and returned == binary else "failed"
        elif line == f"ended {canary}":
            returned = binary
        elif found := _RESULT.fullmatch(line):
            results.append((f"{binary}::{found[2]}", _OUTCOMES[found[1]]))
    beside = {test.rpartition(":")[0] for test, _ in results if canary in test}
    below = tuple({test.rpartition(":")[0] for test, _ in results if f"{canary}_below" in test})
    ended = {line[6:] for line in lines if line.startswith("ended ")}
    for test, status in results:
        if example := re.search(rf"^(\S+ - )\S*({DOC_PREFIX}\w+) \(line \d+\)( - compile)?", test):
            believed = status != "passed" or example[3] or example[2] in ended
            yield example[1] + example[2], status if believed else "failed"
        elif status != "passed" or test.rpartition(":")[0] in beside or test.startswith(below):
            yield test, status


def _is_program(path: str, text: str, paths: list[str]) -> bool:
    """Tells whether it is a test target that has its own `main` in place of the harness."""
    if not _TEST_BINARY.search(path) or _HOLDS_TESTS.search(text) or not re.search(r"(?m)^(pub )?fn main\(\)", text):
        return False
    manifest = workspace.read(os.path.join(owner(path, "Cargo.toml", paths), "Cargo.toml"))
    return bool(re.search(rb"harness\s*=\s*false", manifest))


def _inline_tests(run: Run, sources: list[str]) -> dict[str, str]:
    """Returns what belongs inside each file that the patch may edit: the hidden tests, or else the base's."""
    hidden = run.config["inline"]
    base = _base_texts([path for path in sources if not run.is_protected(path)])
    return {path: hidden[path] if path in hidden else split(text)[1] for path, text in base.items()}


def _base_texts(paths: list[str]) -> dict[str, str]:
    """Returns each file as the base has it. A new one is empty."""
    texts = dict.fromkeys(paths, "")
    paths = [path for path in paths if "\n" not in path]
    output = workspace.git("cat-file", "--batch", data=b"".join(os.fsencode(f"HEAD:{path}\n") for path in paths))
    at = 0
    for path in paths:
        end = output.index(b"\n", at) + 1
        size = output[at:end].split()[-1]
        at = end
        if size.isdigit():
            texts[path] = output[at : at + int(size)].decode("utf-8-sig", errors="surrogateescape")
            at += int(size) + 1
    return texts
