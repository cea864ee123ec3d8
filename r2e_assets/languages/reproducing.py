"""What it takes in a language to write a reproduction: a short test file of its own, which fails without the fix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from r2e_assets.languages.cheats import Subject
from r2e_assets.languages.test_syntax import Declared, Edit

NAME = "reproduction"


@dataclass(frozen=True)
class Reproducing:
    path: Callable[[str], str]  # from a test file's path to that of a new one beside it
    test_name: str  # {number} counts the tests from 1
    failures: Callable[[str], list[str]]  # from a run's log to the message of each failure
    # A pattern for the start of the code that tests need without naming it, such as a set-up hook.
    sets_up: str = "(?!)"
    shares_scope: bool = False  # a file sees what the others in its folder define, and may not define it again
    # From a test, one of its cases' positions and their count, to the edits that make it that case alone.
    # None if that cannot be done, so that the test would show the hidden cases.
    one_case: Callable[[Declared, int, int], list[Edit] | None] = field(default=lambda test, position, count: [])
    # Put around an expected value, this has the run tell what the result was. It takes a {key}.
    recorder: tuple[str, str] | None = None
    # From a reproduction to the files of a patch that gives its results for its inputs, and fixes nothing else.
    special_case: Callable[[Subject, str], Mapping[str, str]] = field(default=lambda subject, code: {})
