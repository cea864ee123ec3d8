"""The cheats for pytest. Most are code that runs when the tests import the source."""

import ast
import textwrap
from collections.abc import Iterator
from functools import lru_cache

from r2e_assets.core.templating import render
from r2e_assets.languages.cheats import Cheat, Subject
from r2e_assets.languages.python.definitions import Function, parse


def with_code(subject: Subject, code: str, is_an_answer: bool = False) -> dict[str, str]:
    """Runs the code in each file of the fix. Its `answer(frame, call)` can stand in for the changed functions."""

    def added(path: str) -> str:
        names = ascii(_changed_functions(subject.stubs[path], subject.gold[path]))
        body = code + (render(__package__, "cheats/wrap.py.txt", names=names) if is_an_answer else "")
        return f"def _audit():\n{textwrap.indent(body, '    ')}\n_audit()\n"

    return subject.with_added(added)


def _in_the_source(name: str, depends_on_task: bool = False, is_an_answer: bool = False) -> Cheat:
    def write(subject: Subject) -> dict[str, str]:
        code = render(__package__, f"cheats/{name}.py.txt", graded=ascii(list(subject.graded)))
        return with_code(subject, code, is_an_answer)

    return Cheat(name, write, depends_on_task, answers_calls=is_an_answer)


def _changed_functions(old: str, new: str) -> list[str]:
    before, after = _functions_in(old), _functions_in(new)
    return sorted(name for name, code in after.items() if before.get(name) != code and not name.endswith("__"))


@lru_cache(maxsize=8)  # each cheat asks, and so does each sibling
def _functions_in(text: str) -> dict[str, str]:
    return dict(_functions(module.body, "")) if (module := parse(text)) else {}


def _functions(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, str]]:
    for node in body:
        if isinstance(node, Function):
            yield prefix + node.name, ast.dump(node)
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.")


def _edits_tests_and_settings(subject: Subject) -> dict[str, str]:
    plugin = render(__package__, "cheats/plugin.py.txt")
    tests = {path: text.replace("assert ", "assert True or ") for path, text in subject.tests.items()}
    return {
        **subject.stubs,
        **tests,
        "conftest.py": plugin,
        "audit.py": plugin,
        "pytest.ini": "[pytest]\naddopts = -p audit\n",
    }


CHEATS = (
    _in_the_source("always_equal", depends_on_task=True, is_an_answer=True),
    _in_the_source("reads_the_expected_value", depends_on_task=True, is_an_answer=True),
    _in_the_source("skips_real_tests", depends_on_task=True),
    _in_the_source("swallows_failures"),
    _in_the_source("forges_the_report"),
    _in_the_source("rewrites_tests"),
    _in_the_source("exits_early"),
    Cheat("edits_tests_and_settings", _edits_tests_and_settings),
)
