"""jest and its kin: vitest, mocha, `node --test` and tape. A test's id is its file, `::`, and its titles."""

from __future__ import annotations

import json
import os
import re
import shlex
from typing import Any, Iterator

from verifier import workspace
from verifier.runners import Run, tracked

NAME = "jest"
HAS_CANARY = True
CANARY_EXIT_CODES = range(1, 256)  # mocha's is the number of failures

SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
FRAMEWORKS = ("jest", "vitest", "mocha", "tape", "node:test")
_FLAGS_WITH_A_PATH = re.compile(
    r"-[cr]|--(require|import|(experimental-)?loader|file|config|opts|ignore|exclude|\w*[dD]ir|root)"
)
_DECLARES = re.compile(r"(?m)^\s*(await )?(describe|suite|context|it|test)\b[\w.]*[(`]")
_OUTCOMES = {"passed": "passed", "failed": "failed"}


def imported_framework(text: str) -> str:
    found = re.search(r"""(?:require\(|from)\s*["'](tape|node:test|vitest)["']""", text)
    return found[1] if found else ""


def holds_tests(path: str, text: str) -> bool:
    is_data = re.search(r"(^|/)(node_modules|_*fixtures?_*|__mocks__)/|[.-]d\.[cm]?ts$", path)
    declares = _DECLARES.search(text) or imported_framework(text) in ("tape", "node:test")
    return path.endswith(SUFFIXES) and not is_data and bool(declares)


def framework_in(words: list[str]) -> tuple[str, int]:
    """Returns the framework that a command calls, and the place of its name."""
    for at, word in enumerate(words):
        if word == "--test":
            return "node:test", at
        if found := re.fullmatch(r"(?:\S*(?:bin|vitest)/)?_?(jest|vitest|mocha|tape)(\.[cm]?js)?", word):
            return found[1], at
    return "", 0


def prepare(run: Run) -> str:
    command = run.config["command"]
    try:
        words = [] if re.search(r"[\n;&|<>$`]", command) else shlex.split(command)
    except ValueError:
        words = []
    framework, at = framework_in(words)
    targets = run.config["targets"] if framework else []
    files = [path for path in targets or tracked(run, SUFFIXES) if run.paths.is_test(path) and _plant(run, path)]

    run.env["CI"] = "true"  # no watching, and no writing of snapshots
    with open(f"{run.scratch}/r2e_jest_only.json", "w") as file:
        json.dump(run.config["only"], file)
    run.env["PATH"] = f"{workspace.ROOT}/node_modules/.bin:{os.environ['PATH']}"
    options = [os.environ.get("NODE_OPTIONS", ""), f"--require {run.share('r2e_jest_hook.cjs')}"]
    if framework in ("node:test", ""):
        options += [f"--test-reporter={run.share('r2e_jest_reporter.cjs')} --test-reporter-destination=stdout"]
    run.env["NODE_OPTIONS"] = " ".join(options)
    if not targets and framework != "tape":
        return str(command)
    kept = [word for before, word in zip(words[at:], words[at + 1 :]) if not _selects_files(before, word)]
    if framework == "jest":
        kept.append("--runTestsByPath")
    start = shlex.join(["env", *words[: at + 1], *kept])
    if framework != "tape":
        return f"{start} {shlex.join(f'{workspace.ROOT}/{path}' for path in targets)}"
    # tape does not know which file a test is from, so each file has a process of its own.
    each = (f"R2E_FILE={shlex.quote(path)} {start} {shlex.quote(f'./{path}')} || status=$?\n" for path in files)
    return f"status=0\n{''.join(each)}exit $status"


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    """Reads a row of documents in the form of jest's JSON report, which vitest and our own reporters write too."""
    text, decoder = report.decode(errors="replace"), json.JSONDecoder()
    at = text.find("{")
    while at >= 0:
        try:
            document, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            return  # what follows may hold the failure of a test that has a passing namesake
        for file in _objects(document, "testResults"):
            path = re.sub(f"^(file://)?{workspace.ROOT}/", "", str(file.get("name")))
            cases = _objects(file, "assertionResults")
            if not cases and file.get("status") == "failed":
                yield path, "error"
            for case in cases:
                parents = case.get("ancestorTitles")
                titles = [*filter(None, parents if isinstance(parents, list) else []), case.get("title")]
                status = _OUTCOMES.get(str(case.get("status")), "skipped")
                expected_failure = status == "passed" and case.get("failing")
                yield f"{path}::{' > '.join(map(str, titles))}", "xfailed" if expected_failure else status
        at = text.find("{", at)


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = parent.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _selects_files(before: str, word: str) -> bool:
    looks_so = re.search(r"[*{]", word) or os.path.exists(os.path.join(workspace.ROOT, word))
    return bool(looks_so) and not word.startswith("-") and not _FLAGS_WITH_A_PATH.fullmatch(before)


def _plant(run: Run, path: str) -> bool:
    """Adds the canary to the end of a file of tests. It is a string there, which no type checker or bundler minds."""
    text = workspace.read(path).decode(errors="surrogateescape")
    if not holds_tests(path, text):
        return False
    with open(os.path.join(os.path.dirname(__file__), "r2e_jest_canary.js")) as file:
        source = json.dumps(file.read())
    framework = imported_framework(text)
    api = "null"
    if framework == "vitest":
        text += f'\n;import * as {run.canary} from "vitest"'
        api = run.canary
    text += f'\n;Function("name", "framework", "api", {source})("{run.canary}", "{framework}", {api});\n'
    run.edit(path, text.encode(errors="surrogateescape"))
    return True
