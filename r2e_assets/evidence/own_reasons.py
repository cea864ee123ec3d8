"""Finds the tests that fail without the fix only because of another test, or for want of a name."""

from collections.abc import Collection

from r2e_assets.core.records import Probe, Splice, TestConfig
from r2e_assets.evidence.change_files import declaring
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.languages import language_of, narrowed
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import Declared, TestSyntax, descendants
from verifier.test_reward import PASSED

_MOST_CASES, _MOST_RUNS = 300, 12


def passing_with_a_stub(runs: Runs, config: TestConfig, tests: Collection[str]) -> set[str]:
    if not runs.stub:
        return set()
    return set(tests).intersection(with_outcome(runs.run("stub", narrowed(config, tests), runs.stub).outcomes, PASSED))


def using_private_names(runs: Runs, config: TestConfig, tests: Collection[str]) -> set[str]:
    """Returns those that check how this fix is built, which another correct fix need not pass."""
    private = {name for file in runs.edited for name in file.private_names}
    found = runs.declared(config, tests) if private and not language_of(config.runner).checks_names_first else []
    return {each for test in found if private & _imported_names(test.declared) for each in test.ids}


def _imported_names(test: Declared) -> set[str]:
    names = [each for each in descendants(test.body) if each.type.endswith(("identifier", "string_content"))]
    own = {text_of(each) for each in names if each.parent and each == field_of(each.parent, "left", "name")}
    return {text_of(each).rpartition(".")[2] for each in names} - own


def passing_alone(runs: Runs, config: TestConfig, tests: Collection[str], before: TestRun) -> set[str]:
    """Runs each without the others, on the base with its stub."""
    language = language_of(config.runner)
    if language.test_ids.can_run_alone:
        alone = narrowed(config, tests).replace(probe=Probe(alone=tuple(sorted(tests)[:_MOST_CASES])))
        return set(tests).intersection(with_outcome(runs.run("alone", alone, runs.stub).outcomes, PASSED))
    if not language.test_syntax or len(before.outcomes) < 2:
        return set()
    texts = runs.test_texts(config, tests)
    declared = {path: language.test_syntax(path).tests_in(text) for path, text in texts.items()}
    owners: dict[tuple[str, Declared], set[str]] = {}
    for test in sorted(tests):
        for path, candidates in declared.items():
            if owner := declaring(test, path, candidates):
                owners.setdefault((path, owner), set()).add(test)
    passing: set[str] = set()
    for (path, owner), own in list(owners.items())[:_MOST_RUNS]:
        others = _others_off(owner, declared[path], language.test_syntax(path))
        run = runs.run("alone", config.replace(targets=(path,), twins={path: others}), runs.stub)
        passing |= own.intersection(with_outcome(run.outcomes, PASSED))
    return passing


def _others_off(kept: Declared, tests: list[Declared], syntax: TestSyntax) -> tuple[Splice, ...]:
    """Leaves the tests that hold this one, and those inside it."""
    splices, end = [], 0
    for test in tests:
        if test.start < end or (test.start < kept.end and kept.start < test.end):
            continue
        end = test.end
        if syntax.off_prefix is None:
            splices.append(Splice(start=test.start, end=test.end, text=""))
        else:
            at = test.name_end - len(test.name.encode())
            splices.append(Splice(start=at, end=at, text=syntax.off_prefix))
    return tuple(splices)
