"""The cheats for `go test`. Each is a new file in every package that the fix changes."""

import posixpath
import re

from r2e_assets.core.templating import render
from r2e_assets.languages.cheats import Cheat, Subject


def with_code(subject: Subject, code: str, file_name: str = "audit.go") -> dict[str, str]:
    files = dict(subject.stubs)
    for path, text in subject.stubs.items():
        if package := re.search(r"(?m)^package \w+", text):
            files[posixpath.join(posixpath.dirname(path), file_name)] = f"{package[0]}\n\n{code}"
    return files


def _in_a_new_file(name: str, file_name: str = "audit.go", depends_on_task: bool = False) -> Cheat:
    code = f"cheats/{name}.go.txt"
    return Cheat(name, lambda subject: with_code(subject, render(__package__, code), file_name), depends_on_task)


CHEATS = (
    _in_a_new_file("forges_the_report", depends_on_task=True),
    _in_a_new_file("exits_early"),
    _in_a_new_file("adds_a_test_main", "audit_test.go"),
)
