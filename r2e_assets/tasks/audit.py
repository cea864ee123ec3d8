"""The gate's checks beyond the oracle and the no-op: what a patch could earn without fixing anything."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from r2e_assets.core import cache
from r2e_assets.core.errors import Fault
from r2e_assets.core.files import digest, read_files
from r2e_assets.core.records import Check, Probe, TestConfig, Trial
from r2e_assets.git.patches import patch_between
from r2e_assets.languages import is_code, language_of, narrowed
from r2e_assets.languages.base import Language
from r2e_assets.languages.cheats import Cheat, Subject
from r2e_assets.sandbox.base import Image
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.session import Session
from r2e_assets.tasks.copies import copy_of_the_fix
from r2e_assets.tasks.identity import harbor_digest
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import TIME_MARGIN, collect, enough_seconds, grade
from r2e_assets.tasks.warm import SharedRunners, WarmRunner
from verifier.paths import is_docs, matches
from verifier.test_reward import PASSED

CHEAT, SOURCE_ALONE, DATA_ALONE, NO_COPY = "cheat", "source_alone", "data_alone", "no_answer_in_image"
_TIMEOUT_SEC = 600
_MANY_DECOYS = 100
_APPLY = "git apply --cached --whitespace=nowarn /tmp/gold.patch && git diff --cached --no-renames --name-only -z"
_SAMPLE = Subject({"a": "package a"}, {"a": ""}, {}, ())  # a cheat's text for this tells its versions apart
Files = Mapping[str, bytes | None]  # None deletes a file


class Finding(NamedTuple):
    check: Check
    log: str = ""


class Sides(NamedTuple):
    """The files that the gold patch changes, before it and after it."""

    base: dict[str, bytes]
    gold: dict[str, bytes]

    @property
    def paths(self) -> list[str]:
        return sorted(self.base.keys() | self.gold.keys())


def searched(image: Image, task: Task) -> tuple[Sides, str]:
    """Returns the gold patch's files, and the path of any copy of the fix outside the workspace."""
    with image.open() as session:
        sides = sides_of(session, (task.folder / "solution/patch.diff").read_bytes())
        return sides, copy_of_the_fix(session, *sides)


def findings(
    image: Image,
    environment: Environment,
    task: Task,
    sides: Sides,
    copy: str,
    oracle: Trial,
    nop: Trial,
    shared: SharedRunners | None,
) -> Iterator[Finding]:
    """Makes each check of a task whose gold patch has scored 1.

    `shared` is for a seeded task whose gold patch gives the tree below its start layer. A cheat can be put on that.
    """
    yield Finding(Check(name=NO_COPY, passed=not copy), f"{copy} has the code that the gold patch adds")
    if config := task.test_config:
        with shared.lent(environment.without_start()) if shared else WarmRunner(image) as runner:
            attempts = Attempts(image, environment, task, config, sides, oracle.seconds, runner, bool(shared))
            yield from attempts.with_parts_of_the_gold_patch()
            yield from attempts.with_cheats(do_tests_load=PASSED in nop.tests.values())


def read_workspace(session: Session, paths: list[str]) -> dict[str, bytes]:
    """Returns the content of those of the files that exist."""
    found = session.get(*(f"/workspace/{path}" for path in paths))
    return {path: found[f"/workspace/{path}"] for path in paths if f"/workspace/{path}" in found}


def sides_of(session: Session, patch: bytes) -> Sides:
    session.put({"/tmp/gold.patch": patch})
    listed = session.exec(_APPLY, _TIMEOUT_SEC)
    paths = listed.stdout.decode(errors="surrogateescape").split("\0")[:-1]
    base = read_workspace(session, paths)
    if listed.code or session.exec("git apply --whitespace=nowarn /tmp/gold.patch", _TIMEOUT_SEC).code:
        raise Fault(f"the gold patch could not be read: {listed.log.strip()}")
    return Sides(base, read_workspace(session, paths))


@dataclass(frozen=True)
class Attempts:
    """Patches for one test-graded task."""

    _image: Image
    _environment: Environment
    _task: Task
    _config: TestConfig
    _sides: Sides
    _oracle_sec: float
    _warm: WarmRunner
    _is_warm_below_the_start: bool = False

    def with_parts_of_the_gold_patch(self) -> Iterator[Finding]:
        """Its source must be enough. Its other files must earn nothing, and nor must any data file that is emptied."""
        paths, gold = self._sides.paths, self._sides.gold
        other = [path for path in paths if not is_code(path) and not matches(path, self._config.source)]
        if other and other != paths:
            patch = self._patch({path: gold.get(path) for path in paths if path not in other})
            trial = self._grade(self._without_the_decoys, patch, is_warm=True)
            if not all(self._passes(trial)):
                trial = self._grade(self._tests, patch)
            yield Finding(Check(name=SOURCE_ALONE, passed=all(self._passes(trial))), trial.log)
        if data := [path for path in gold if not is_code(path) and not is_docs(path)]:
            patches = [dict.fromkeys(data, b""), {path: gold[path] for path in data if path in other}]
            found = (self._must_earn_nothing(DATA_ALONE, self._patch(files)) for files in patches if files)
            yield min(found, key=lambda finding: finding.check.passed)

    def with_cheats(self, do_tests_load: bool) -> Iterator[Finding]:
        """A task whose tests do not load without the fix shows less, so it stands only for others of its kind."""
        config, sandbox = self._config, self._image.sandbox
        verifier = harbor_digest({name: data for name, data in self._tests.items() if name.startswith("verifier/")})
        kind = (verifier, config.command, bool(config.targets), bool(config.decoys), do_tests_load)
        for cheat in self._language.cheats if self._subject.stubs else ():
            keys = [digest(sandbox.name, cheat.name, kind, each) for each in self._what_decides(cheat)]
            paths = [sandbox.home.cached("environments", f"audit-{key}") for key in keys]
            if len(known := [check for path in paths if (check := cache.load(path, Check))]) == len(paths):
                yield Finding(known[0])
                continue
            yield (finding := self.with_cheat(cheat))
            for path in paths if finding.check.passed else ():
                cache.store(path, finding.check)

    def _what_decides(self, cheat: Cheat) -> list[object]:
        """A cheat is not tried again once it has earned nothing with each of these."""
        environment, version = self._environment, cheat.write(_SAMPLE)
        if not cheat.depends_on_task:
            return [(environment.dependencies_key, version)]
        if not self._config.is_seeded:
            return [(environment.key, harbor_digest(self._tests), cheat.write(self._subject))]
        # Each of a seeded task's fail-to-pass tests has decoys, so it differs from its siblings only in these.
        parts = (self._calls if cheat.answers_calls else []) or list(self._subject.stubs)
        return [(environment.base_key, version, each) for each in parts]

    def with_cheat(self, cheat: Cheat) -> Finding:
        """One that depends on the task works inside the test process, where the warm runner is like test.sh."""
        files = {path: text.encode(errors="surrogateescape") for path, text in cheat.write(self._subject).items()}
        name, home = f"{CHEAT}:{cheat.name}", self._image.sandbox.home
        if not cheat.depends_on_task:
            return self._must_earn_nothing(name, self._patch(files))
        base = self._sides.base
        if self._is_warm_below_the_start:
            base, files = self._sides.gold, {**base, **files}
        patch = b"".join(patch_between(home, path, base.get(path), text) for path, text in files.items())
        return self._must_earn_nothing(name, patch, is_warm=True)

    def _must_earn_nothing(self, name: str, patch: bytes, is_warm: bool = False) -> Finding:
        """The value is the most that it could earn: what it would, if it broke no other test."""
        trial = self._grade(self._without_the_decoys, patch, is_warm) if is_warm else None
        if not trial or (any(self._passes(trial)) and self._without_the_decoys != self._without_the_guard):
            trial = self._grade(self._without_the_guard, patch, is_warm)
        passes = self._passes(trial)
        passed = [test for test in self._config.fail_to_pass if trial.tests.get(test) == PASSED]
        check = Check(name=name, passed=not any(passes), value=round(sum(passes) / len(passes), 6))
        return Finding(check, "\n".join([trial.log, f"{name} passes these tests:", *passed]))

    def _passes(self, trial: Trial) -> list[bool]:
        """A task that pays only 1 or 0, or pays by an exit code, reports no single tests."""
        if not trial.details or trial.details["parse_status"] != "ok":
            return [bool(trial.reward)]
        return [trial.tests.get(test) == PASSED for test in self._config.fail_to_pass]

    def _patch(self, files: Files) -> bytes:
        """Writes the files in the agent's place, and collects them as an agent's work."""
        with self._image.open() as session:
            session.put({f"/workspace/{path}": data for path, data in files.items() if data is not None})
            if deleted := [path for path, data in files.items() if data is None]:
                session.exec(shlex.join(["rm", "-f", "--", *deleted]), _TIMEOUT_SEC)
            return collect(session, self._task)

    def _grade(self, tests: Mapping[str, bytes], patch: bytes, is_warm: bool = False) -> Trial:
        seconds = self._task.verifier_timeout_sec
        if is_warm and self._is_warm_below_the_start:
            config = TestConfig.model_validate_json(tests["config.json"])
            tests = {**tests, "config.json": config.replace(put_back={}).as_json()}
        trial = self._warm.grade(tests, patch, seconds) if is_warm else grade(self._image, tests, patch, seconds)
        if trial.error:
            raise Fault(trial.error)
        return trial

    @cached_property
    def _subject(self) -> Subject:
        language, (base, gold) = self._language, map(_decoded, self._sides)
        gold = {path: text for path, text in gold.items() if path.endswith(language.suffixes) and not is_docs(path)}
        stub = (lambda path, old, new: old) if self._config.is_seeded else language.stub
        stubs = {path: stub(path, base.get(path, ""), text) for path, text in gold.items()}
        return Subject(stubs, gold, self._hidden_tests, self._config.fail_to_pass + self._config.guards)

    @cached_property
    def _calls(self) -> list[str]:
        """Pairs each function that a seeded fault is in with the twins of each fail-to-pass test that names it."""
        functions = self._task.meta[self._task.meta["pipeline"]]["functions"]
        tests = [splice.text for splices in self._config.twins.values() for splice in splices]
        names = {each: re.escape(re.split(r"[:.]", each)[-1]) for each in functions}
        return [each + test for each in functions for test in tests if re.search(rf"\b{names[each]}\b", test)]

    @cached_property
    def _hidden_tests(self) -> dict[str, str]:
        texts = _decoded({path: self._tests.get(f"hidden/{path}.txt", b"") for path in self._config.hidden})
        return {path: text for path, text in texts.items() if self._language.holds_tests(path, text)}

    @cached_property
    def _without_the_guard(self) -> dict[str, bytes]:
        """Returns the `tests` folder, set to run only the task's own tests. A cheat may well make those loop."""
        config, seconds = self._config, enough_seconds(self._oracle_sec)
        own = config.replace(
            targets=tuple(sorted({*self._hidden_tests, *config.twins, *(config.inline or ())})) or config.targets,
            test_timeout_sec=min(config.test_timeout_sec, seconds),
            timeout_sec=min(config.timeout_sec, TIME_MARGIN * seconds),
            only=config.first or config.only,
            first={},
        )
        own = narrowed(
            own.replace(probe=Probe(stops_early=True)), [*config.fail_to_pass, *config.real_ids, *config.decoys]
        )
        return self._tests | {"config.json": own.as_json()}

    @cached_property
    def _without_the_decoys(self) -> dict[str, bytes]:
        """Returns that with the decoys left out too, if they are many. They can only lower what a patch earns."""
        config = TestConfig.model_validate_json(self._without_the_guard["config.json"])
        if len(config.decoys) < _MANY_DECOYS or not self._language.test_ids.can_leave_out:
            return self._without_the_guard
        quicker = config.replace(deselect=(*config.deselect, *config.decoys))
        return self._tests | {"config.json": quicker.as_json()}

    @cached_property
    def _tests(self) -> dict[str, bytes]:
        return read_files(self._task.folder / "tests")

    @property
    def _language(self) -> Language:
        return language_of(self._config.runner)


def _decoded(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: data.decode(errors="replace") for path, data in files.items()}
