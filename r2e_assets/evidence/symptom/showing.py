"""Shows each part of a fix that the tests grade, and finds the tests that need a part which nothing states."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Symptom
from r2e_assets.evidence.outcomes import TestRun
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.symptom import account, reproduce, traced
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.languages import ids_of, language_of, narrowed, nodes

_MOST_TRIES, _MOST_WRONG_RESULTS = 3, 8
_TELLS_THE_ANSWER = re.compile(r"(?i)assert|fail|expect|want|should|!=|actual|received|\bgot\b|\bright\b")
_FILLER = re.compile(r"tests?|the|and|with|for|when|not|does|should|are|from|into|that|has|its")
_STEM_CHARS = 4


class Shown(NamedTuple):
    symptoms: tuple[Symptom, ...]
    untold: set[str]  # the fail-to-pass tests that would be unfair to grade


def show(runs: Runs, config: TestConfig, before: TestRun, after: TestRun, story: str) -> Shown:
    """`before` and `after` are runs of the hidden tests, and `story` is all that was written about the change."""
    if not (how := language_of(config.runner).reproducing):
        return Shown((), set())
    parts, tests = _Parts(runs, config), runs.declared(config, config.fail_to_pass)
    tests.sort(key=lambda test: (not test.file.is_new(test.declared.node), test.declared.end - test.declared.start))
    symptoms: list[Symptom] = []
    wrong_results: list[str] = []
    for _ in range(_MOST_TRIES):
        if not (own := [test for test in tests if test.file.path == tests[0].file.path]):
            break
        found = reproduce(runs, config, own, before, after)
        tests = [test for test in tests if test not in own or (found.tried and test.declared not in found.tried)]
        wrong_results += found.wrong_results
        if found.reproduction:
            symptoms.append(found.reproduction)
            parts.add(found.reproduction)
            tests = [test for test in tests if parts.may_have_more(test)]
    if not symptoms:
        crashes = [each for each in how.failures(before.log) if not _TELLS_THE_ANSWER.search(each)]
        now = account([*crashes, *wrong_results], _MOST_WRONG_RESULTS)
        symptoms += [Symptom(now=now)] if now else []
    return Shown(tuple(symptoms), parts.untold(story))


@dataclass
class _Parts:
    """Takes a fix's lines for its parts. Where the runner cannot tell the lines of each test, none is untold."""

    runs: Runs
    config: TestConfig
    _shown: set[str] = field(default_factory=set)

    def add(self, reproduction: Symptom) -> None:
        if self._needed:
            run = traced(self.runs, self.config, reproduction, self._lines)
            self._shown.update(place for entry in run.coverage for place in entry.ran)

    def may_have_more(self, test: HiddenTest) -> bool:
        return not self._needed or any(self._needed.get(each, set()) - self._shown for each in test.ids)

    def untold(self, story: str) -> set[str]:
        """A part is stated if a reproduction runs it, or a test does whose name has a word of the story.

        One word is enough, since to leave a stated part ungraded would pay a fix that is not whole.
        """
        ids, words = ids_of(self.config.runner), _stems(story)
        named = [test for test in self._needed if words & _stems("".join(ids.names(test)[-1:]))]
        stated = self._shown.union(*(self._needed[test] for test in named))
        untold = {test for test, places in self._needed.items() if places - stated}
        return untold if stated and len(untold) < len(self._needed) else set()

    @cached_property
    def _needed(self) -> dict[str, set[str]]:
        """Returns the lines of the fix that each fail-to-pass test runs."""
        tests = self.config.fail_to_pass
        if len(tests) < 2 or not self._lines or not ids_of(self.config.runner).can_run_alone:
            return {}
        own = narrowed(self.config, tests).replace(probe=Probe(lines=self._lines))
        ran = {entry.test: entry.ran for entry in self.runs.run("reproduction", own, self.runs.change.gold).coverage}
        return {test: set(ran.get(test, ())) for test in tests}

    @cached_property
    def _lines(self) -> dict[str, tuple[int, ...]]:
        """Leaves out those that run on import, which the first test would have to itself."""
        found = {
            file.path: file.new_rows.intersection(row for each in file.functions for row in nodes.rows(each)[1:])
            for file in self.runs.edited
        }
        return {path: tuple(sorted(row + 1 for row in rows)) for path, rows in found.items() if rows}


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])", text))
    return {word[:_STEM_CHARS] for word in words if len(word) > 2 and not _FILLER.fullmatch(word)}
