"""Finds the test ids that would not be the same for every correct fix, or on every day. These are pure functions."""

import posixpath
import re
from collections.abc import Collection, Iterable
from datetime import date

from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.languages.test_ids import TestIds
from verifier.test_reward import FAILURES

_DATE_FORMS = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d %Y")


def made_by_the_fix(tests: Iterable[str], before: TestRun, ids: TestIds) -> set[str]:
    """Returns those that the same test files do not have without the fix, though nothing kept them from running."""
    if not ids.are_made_at_run_time or before.exit_code not in range(128):
        return set()
    places = {test.partition("::")[0] for test in before.outcomes}
    failed = tuple(with_outcome(before.outcomes, *FAILURES))
    absent = (test for test in tests if test not in before.outcomes and test.partition("::")[0] in places)
    return {test for test in absent if not any(_is_inside(test, other) for other in failed)}


def naming_private_files(tests: Iterable[str], paths: Iterable[str], test_text: str, ids: TestIds) -> set[str]:
    """Returns the cases that are named after one of these files, which a fix is free to leave out or to rename."""
    stems = {posixpath.basename(path).partition(".")[0] for path in paths}
    stems -= {"__init__", "__main__", *re.findall(r"\w+", test_text)}
    return {test for test in tests if not stems.isdisjoint(re.findall(r"\w+", test[len(ids.function(test)) :]))}


def holding_the_date(tests: Iterable[str], today: date, test_text: str) -> set[str]:
    dates = [text for text in map(today.strftime, _DATE_FORMS) if text not in test_text]
    return {test for test in tests if any(text in test or text.replace(" ", "_") in test for text in dates)}


def groups_among(tests: Collection[str]) -> set[str]:
    """Returns those that only hold others of them. Such a group has no twins, and passes if its tests never start."""
    return {test for test in tests if any(other.startswith(f"{test} > ") for other in tests)}


def _is_inside(test: str, other: str) -> bool:
    return test.startswith((f"{other}::", f"{other}/", f"{other} > "))
