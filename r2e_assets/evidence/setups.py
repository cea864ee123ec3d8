"""Finds an environment that works for a commit."""

import re
from collections.abc import Callable

from r2e_assets.core.errors import Inconclusive
from r2e_assets.languages import completed
from r2e_assets.languages.base import Job, Language, Setup
from r2e_assets.sandbox.failures import BuildFailed
from r2e_assets.tasks.trial import LOG_CHARS

BROKEN = "broken_environment"


class TryAnother(Inconclusive):
    """Another environment might undo this skip."""


def first_that_works[T](job: Job, language: Language, attempt: Callable[[Setup], T]) -> T:
    """Tries each of the language's set-ups in turn. If none will do, the one that got furthest gives the reason."""
    tried: list[Setup] = []
    skips: list[Inconclusive] = []
    for make in language.setups(job):
        try:
            for setup in completed(make(), job.override):
                if setup in tried:
                    continue
                tried.append(setup)
                try:
                    return attempt(setup)
                except TryAnother as skip:
                    skips.append(skip)
                    if skip.reason != BROKEN:
                        break  # the runner did report, so the exit code is no way out
                    _check_submodules(job, skip.log)
        except BuildFailed as failure:
            skips.append(Inconclusive(BROKEN, "the set-up failed", failure.log[-LOG_CHARS:]))
    raise min(skips, key=lambda skip: skip.reason == BROKEN)


def _check_submodules(job: Job, log: str) -> None:
    """Ends the search if the tests read a submodule, since no other environment would supply it."""
    for path in job.base.submodules:
        if re.search(rf"(?i)no such file or directory.*/workspace/{re.escape(path)}/", log):
            raise Inconclusive(BROKEN, f"the tests read the submodule {path}, which is empty in a task", log)
