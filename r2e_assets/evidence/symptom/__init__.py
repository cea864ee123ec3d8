"""Finds a reproduction of what a change fixes: a variant of its tests, seen to fail before it and to pass after."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Symptom
from r2e_assets.evidence.outcomes import TestRun, all_pass
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.symptom.candidates import Candidate, Draft, passes
from r2e_assets.evidence.symptom.excerpt import excerpt
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.languages import ids_of, is_test, language_of, narrowed
from r2e_assets.languages.reproducing import Reproducing
from r2e_assets.languages.test_syntax import Declared, Edit
from verifier.test_reward import PASSED

MAX_LINES, MAX_CHARS = 100, 5000
_MOST_TESTS, _MOST_CASES = 8, 4
_MOST_MESSAGES, _MOST_MESSAGE_LINES, _MOST_MESSAGE_CHARS = 4, 6, 400


class Found(NamedTuple):
    reproduction: Symptom | None = None
    wrong_results: Sequence[str] = ()  # what the tests get without the fix, where no variant of them works
    tried: Collection[Declared] = ()  # the tests for which there was room


def reproduce(runs: Runs, config: TestConfig, tests: Sequence[HiddenTest], before: TestRun, after: TestRun) -> Found:
    """Makes a reproduction from the first of these tests of one file. `before` and `after` are runs of them."""
    if not (how := language_of(config.runner).reproducing):
        return Found()
    search = _Search(runs, config.without_twins(), how, before, after)
    usable = [test for test in tests if search.cases(test)]
    return search.in_file(usable) if usable else Found()


def traced(runs: Runs, config: TestConfig, symptom: Symptom, lines: dict[str, tuple[int, ...]]) -> TestRun:
    """Runs a reproduction with the fix, to learn which of the lines it reaches."""
    return _run(runs, config.without_twins(), symptom.path, symptom.code, runs.change.gold, Probe(lines=lines))


def seen_again(runs: Runs, config: TestConfig, symptom: Symptom) -> Symptom | None:
    """Returns what a reproduction that is known to pass with the fix does without it. None if it passes."""
    how, nothing = language_of(config.runner).reproducing, TestRun(outcomes={})
    return _Search(runs, config, how, nothing, nothing).shown_to_fail(symptom.path, symptom.code) if how else None


@dataclass(frozen=True)
class _Search:
    runs: Runs
    config: TestConfig
    how: Reproducing
    before: TestRun
    after: TestRun

    def in_file(self, tests: list[HiddenTest]) -> Found:
        """Tries several variants of each test in one run, and then the best of them as they will be shown."""
        file, gold = tests[0].file, self.runs.change.gold
        path = file.path if file.path in (self.config.inline or ()) else self.how.path(file.path)
        text, tried = self._excerpt(tests)
        if not text or (path != file.path and path in self.runs.head.sizes):
            return Found(tried=tried)
        draft = Draft(text, file.syntax, self.how, self.runs.source_words, _words(file.text))
        if not draft.candidates:
            return Found(tried=tried)
        unfixed = self._run(path, draft.trial_text, self.runs.stub)
        fixed = self._run(path, draft.trial_text, gold) if any(each.changes for each in draft.candidates) else unfixed
        chosen = draft.best(fixed, unfixed)
        while chosen:
            code = draft.final_text(chosen, fixed)
            if len(passing := self._passing(path, code, chosen)) < len(chosen):
                chosen = passing
            elif reproduction := self.shown_to_fail(path, code):
                return Found(reproduction, tried=tried)
            else:
                chosen = chosen[: len(chosen) // 2]
        return Found(wrong_results=draft.wrong_results(unfixed), tried=tried)

    def _excerpt(self, tests: list[HiddenTest]) -> tuple[bytes, list[Declared]]:
        """Takes a case of each test in turn, for as many as there is room. Returns those tests too."""
        file, cases = tests[0].file.with_failures(self.before.log), [self.cases(test) for test in tests[:_MOST_TESTS]]
        owner = "".join(name for test in tests[0].ids[:1] for name in ids_of(self.config.runner).names(test)[-2:-1])
        turns = [
            (test.declared, own[at])
            for at in range(_MOST_CASES)
            for test, own in zip(tests, cases, strict=False)
            if at < len(own)
        ]
        for count in range(min(len(turns), _MOST_TESTS), 0, -1):
            taken = defaultdict(list)
            for test, edits in sorted(turns[:count], key=lambda turn: turn[0].start):
                taken[test].append(edits)
            text = excerpt(file, taken, self.how, owner)
            if text.count(b"\n") <= MAX_LINES and len(text) <= MAX_CHARS:
                return text, list(taken)
        return b"", [tests[0].declared]

    def cases(self, test: HiddenTest) -> list[list[Edit]]:
        """Returns the edits that make the test one of its failing cases, for a few that are far apart."""
        function = ids_of(self.config.runner).function
        every = [each for each in self.after.outcomes if test.ids and function(each) == function(test.ids[0])]
        failing = [at for at, each in enumerate(every) if each in test.ids] or [0]
        spread = (failing[len(failing) * part // (_MOST_CASES - 1)] for part in range(1, _MOST_CASES - 1))
        found = [self.how.one_case(test.declared, at, len(every)) for at in (failing[0], failing[-1], *spread)]
        return [edits for at, edits in enumerate(found) if edits is not None and edits not in found[:at]]

    def _passing(self, path: str, code: str, chosen: list[Candidate]) -> list[Candidate]:
        """Returns those that pass with the fix, as they are written in `code`."""
        run = self._run(path, code, self.runs.change.gold)
        names = (self.how.test_name.format(number=number) for number in range(1, len(chosen) + 1))
        passing = [each for each, name in zip(chosen, names, strict=True) if passes(run, name)]
        return [] if run.exit_code and passing == chosen else passing

    def shown_to_fail(self, path: str, code: str) -> Symptom | None:
        unfixed = self._run(path, code, b"", explains=True)
        if all_pass(unfixed) or self._pays_a_special_case(code):
            return None
        now = account(self.how.failures(unfixed.log))
        return Symptom(code=code, path=path, now=now, places=_places(unfixed.log, self.runs.source_paths))

    def _pays_a_special_case(self, code: str) -> bool:
        if not (files := self.how.special_case(self.runs.subject(self.config), code)):
            return False
        run = self.runs.run("special_case", narrowed(self.config, self.config.fail_to_pass), self.runs.patch(files))
        return any(run.outcomes.get(test) == PASSED for test in self.config.fail_to_pass)

    def _run(self, path: str, code: str, patch: bytes, explains: bool = False) -> TestRun:
        return _run(self.runs, self.config, path, code, patch, Probe(explains=explains, records_values=not explains))


def _run(runs: Runs, config: TestConfig, path: str, code: str, patch: bytes, probe: Probe) -> TestRun:
    """The workspace has none of the hidden tests, as an agent's has none."""
    settings = {name: mode for name, mode in config.hidden.items() if not is_test(name)}
    is_inline = path in (config.inline or ())
    own = config.replace(
        targets=(path,),
        only={},
        hidden=settings if is_inline else settings | {path: "100644"},
        inline=None if config.inline is None else {path: code} if is_inline else {},
        fail_to_pass=(),
        pass_to_pass=(),
        probe=probe,
    )
    return runs.run("reproduction", own, patch, {} if is_inline else {path: code.encode()})


def _places(log: str, paths: Sequence[str]) -> tuple[str, ...]:
    by_name = {posixpath.basename(path): path for path in paths}
    found = re.findall(r"""([\w.-]+)(?::|", line )(\d+)""", log)
    return tuple(f"{by_name[name]}:{line}" for name, line in found if name in by_name)


def _words(text: bytes) -> set[str]:
    return set(re.findall(r"[a-z]+", text.decode().lower()))


def account(messages: Sequence[str], most: int = _MOST_MESSAGES) -> str:
    """Joins the first few messages, without what differs from run to run."""
    return "\n".join(list(dict.fromkeys(_shortened(messages)))[:most])


def _shortened(messages: Sequence[str]) -> Iterator[str]:
    for message in messages:
        message = re.sub(r" at 0x[0-9a-f]+|\x1b\[[\d;]*m", "", re.sub(r"/tmp/[\w./-]+/", "/tmp/.../", message))
        lines = [line.rstrip() for line in message.strip().split("\n") if line.strip()]
        kept = [line for line in lines if "Use -v to get" not in line][:_MOST_MESSAGE_LINES]
        yield "\n".join(kept)[:_MOST_MESSAGE_CHARS]
