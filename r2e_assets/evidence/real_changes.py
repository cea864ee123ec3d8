"""Proves a change from a repository's history by the tests that came with it."""

import glob
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from r2e_assets import languages
from r2e_assets.context import Context
from r2e_assets.context.options import GradedOptions
from r2e_assets.core.errors import Inconclusive, Skip
from r2e_assets.core.records import ABSENT, ChangedFile
from r2e_assets.core.stage_records import Change, HistoryItem, TestedProof
from r2e_assets.evidence import strength
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.fail_to_pass import Search
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.setups import first_that_works
from r2e_assets.languages.base import Job, Language, Setup
from verifier.paths import is_docs

# Graders are often slower than this machine, and a correct fix must not run out of time there.
_TIME_MARGIN = 2


class InlineChanges(NamedTuple):
    changes_source: bool  # the change is to more than the tests inside source files
    added_lines: list[str]  # what it adds to those tests


def prove(
    context: Context[GradedOptions], item: HistoryItem, written: Mapping[str, bytes] | None = None
) -> TestedProof:
    """`written` holds test files to hide beside the change's own."""
    options, written = context.options, written or {}
    tests = [*test_paths(context, item), *written]
    layout = layout_of(context.tree(item.head))
    language = _language(context, item, tests)
    guard_budget_sec = options.p2p_budget_sec if options.p2p == "covering" else 0

    def attempt(setup: Setup) -> TestedProof:
        modes = {file.path: file.mode for file in item.files if _is_protected(context, item, file, setup.tests.protect)}
        source = [path for path in item.paths if path not in modes]
        if not source:
            raise Skip("no_source_change")
        change = Change(
            gold=context.mirror.diff(item.base, item.head, source),
            hidden={**context.mirror.read(item.head, modes), **written},
        )
        config = setup.tests.replace(
            hidden=modes | dict.fromkeys(written, "100644"),
            protect=(*setup.tests.protect, *layout.more_tests),
            source=(*layout.classes.source, *(glob.escape(path) for path in source if layout.is_shipped_data(path))),
            targets=() if options.p2p == "full" else setup.tests.targets,
            timeout_sec=options.validation_timeout_sec,
            test_timeout_sec=options.test_timeout_sec,
        )
        with Bench(context, context.environment(setup.recipe, item.base)) as bench:
            runs = Runs(context, item, change, bench=bench)
            search, variants = Search(runs, item, config), strength.variants_of(runs, options)
            widest = search.run(guard_budget_sec, strength.lines_of(variants))
            measured = strength.measure(runs, search.config, widest, variants) if options.strength else None
            bench.keep_image()
        config = search.config.replace(
            timeout_sec=_TIME_MARGIN * (config.timeout_sec + guard_budget_sec),
            test_timeout_sec=_TIME_MARGIN * config.test_timeout_sec,
        )
        return TestedProof(
            change=change,
            recipe=setup.recipe,
            language=language.name,
            tests=config,
            unstable=search.left_out,
            strength=measured,
            symptoms=search.symptoms,
        )

    job = Job(
        sandbox=context.sandbox,
        base=context.tree(item.base),
        head=context.tree(item.head),
        date=item.date,
        test_paths=tests,
        code_paths=code_paths(context, item),
        override=context.plan.override,
        path_classes=layout.classes,
    )
    return first_that_works(job, language, attempt)


def code_paths(context: Context[Any], item: HistoryItem) -> list[str]:
    files = (file for file in item.files if not is_docs(file.path))
    return [file.path for file in files if not _is_protected(context, item, file, context.plan.override.protect)]


def test_paths(context: Context[Any], item: HistoryItem) -> list[str]:
    layout = layout_of(context.tree(item.head))
    return [file.path for file in item.files if file.mode != ABSENT and layout.is_test(file.path)]


def _is_protected(context: Context[Any], item: HistoryItem, file: ChangedFile, globs: Iterable[str]) -> bool:
    """A file that the change deletes is judged where it last was."""
    return layout_of(context.tree(item.base if file.mode == ABSENT else item.head)).is_protected(file.path, globs)


def inline_changes(context: Context[Any], item: HistoryItem) -> InlineChanges:
    """Reads the changed source files of the languages that keep tests inside those."""
    code, added = set(code_paths(context, item)), []
    for language in languages.LANGUAGES.values():
        if not (split := language.split_inline):
            continue
        paths = sorted(path for path in code if path.endswith(language.suffixes))
        before, after = (context.tree(commit).texts(paths) for commit in (item.base, item.head))
        for path in paths:
            (old_source, old_tests), (source, tests) = split(before.get(path, "")), split(after.get(path, ""))
            added += sorted(set(tests.splitlines()) - set(old_tests.splitlines()))
            if source.split() == old_source.split():
                code.remove(path)
    return InlineChanges(bool(code), added)


def _language(context: Context[Any], item: HistoryItem, tests: list[str]) -> Language:
    """Chooses by the tests that the change touches; failing that by its source, or by the repository as a whole."""
    base = context.tree(item.base)
    for paths in filter(None, (tests, item.paths, list(base.paths))):
        if found := languages.choose(base, paths, context.plan.override):
            return found
    raise Inconclusive("no_toolchain")
