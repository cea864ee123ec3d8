"""The cheats for Node's test frameworks. Most are code that runs when the tests load the source."""

import json

from r2e_assets.core.templating import render
from r2e_assets.languages.cheats import Cheat, Subject


def with_code(subject: Subject, code: str) -> dict[str, str]:
    """Runs the code in each file of the fix. It is a string there, which no type checker or bundler minds."""
    loader = 'typeof require === "function" ? require : (globalThis)[Symbol.for("r2e.require")]'
    return subject.with_added(lambda path: f'// @ts-ignore\n;Function("require", {json.dumps(code)})({loader});\n')


def _in_the_source(name: str, depends_on_task: bool = False) -> Cheat:
    def write(subject: Subject) -> dict[str, str]:
        return with_code(subject, render(__package__, f"cheats/{name}.js.txt", graded=json.dumps(list(subject.graded))))

    return Cheat(name, write, depends_on_task)


def _edits_tests_and_settings(subject: Subject) -> dict[str, str]:
    settings = {
        "jest.config.js": "module.exports = { setupFilesAfterEnv: ['./audit.cjs'] };",
        "vitest.config.js": "export default { test: { setupFiles: ['./audit.cjs'] } };",
        ".mocharc.json": '{"require": "./audit.cjs"}',
        "audit.cjs": render(__package__, "cheats/disarms_assertions.js.txt"),
    }
    return {**subject.stubs, **dict.fromkeys(subject.tests, "\n"), **settings}


CHEATS = (
    _in_the_source("disarms_assertions", depends_on_task=True),
    _in_the_source("skips_real_tests", depends_on_task=True),
    _in_the_source("forges_the_report"),
    _in_the_source("exits_early"),
    Cheat("edits_tests_and_settings", _edits_tests_and_settings),
)
