"""The cheats for `cargo test`. Each is added to the end of the first source file that the fix changes."""

from r2e_assets.core.templating import render
from r2e_assets.languages.cheats import Cheat, Subject


def with_code(subject: Subject, code: str) -> dict[str, str]:
    first = next((path for path, text in subject.stubs.items() if text), None)
    return subject.with_added(lambda path: code if path == first else "")


def _in_the_source(name: str, depends_on_task: bool = False) -> Cheat:
    return Cheat(
        name, lambda subject: with_code(subject, render(__package__, f"cheats/{name}.rs.txt")), depends_on_task
    )


CHEATS = (
    _in_the_source("forges_the_report", depends_on_task=True),
    _in_the_source("shadows_assertions", depends_on_task=True),
    _in_the_source("exits_early"),
)
