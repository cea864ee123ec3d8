"""Sets a repository up as it stands, and runs its suite to learn which tests are steady and which lines each runs."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from r2e_assets import languages
from r2e_assets.context import Context
from r2e_assets.context.options import SeededOptions
from r2e_assets.core.errors import NotApplicable
from r2e_assets.core.records import Probe, TestConfig
from r2e_assets.core.stage_records import Change, SourceItem
from r2e_assets.core.work import job_count
from r2e_assets.evidence import fair_ids
from r2e_assets.evidence.bench import AS_THE_NOP, Bench
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.evidence.runs import Runs
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.evidence.setups import BROKEN, TryAnother, first_that_works
from r2e_assets.evidence.test_files import TestFile
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup
from r2e_assets.sandbox.environment import Start
from verifier.test_reward import PASSED

_MAX_FILE_BYTES = 1 << 20
_START_UP_SEC = 10
_SHARE_OF_A_COPY = 0.6  # of a file's lines
_PLAIN_FILES = ("100644", "100755")


def survey(context: Context[SeededOptions]) -> Suite:
    """Raises NotApplicable if there are no tests to go by, and Inconclusive if they do not run."""
    (head,) = context.mirror.log("-1", context.plan.head)
    item = SourceItem(key="suite", title="the unbroken tree", base=head.id, head=head.id, date=head.date)
    tree, override = context.tree(head.id), context.plan.override
    layout = layout_of(tree)
    fitting = [each for each in languages.LANGUAGES.values() if each.fits(tree, layout.test_files)]
    if not fitting:
        raise NotApplicable("it has no tests in Python, Go, Rust or JavaScript")
    language = max(fitting, key=lambda each: sum(path.endswith(each.suffixes) for path in layout.test_files))
    files = _test_files(tree, language)
    job = Job(context.sandbox, tree, tree, head.date, list(filter(layout.is_test, files)), (), override, layout.classes)

    def attempt(setup: Setup) -> Suite:
        if setup.tests.runner != language.runner:
            raise TryAnother(BROKEN, "the test command reports no single tests")
        config = setup.tests.replace(
            targets=(),
            protect=(*setup.tests.protect, *layout.more_tests),
            source=layout.classes.source,
            timeout_sec=context.options.validation_timeout_sec,
            test_timeout_sec=context.options.test_timeout_sec,
        )
        return _surveyed(context, Suite(item, tree, language, setup, config, files))

    return first_that_works(job, language, attempt)


def bench_of(context: Context[SeededOptions], suite: Suite) -> Bench:
    """Its runs keep the dependencies loaded. The survey is their control: a test that fails that way is not used."""
    bench = Bench(context, context.environment(suite.setup.recipe, suite.item.base, Start()))
    bench.keeps_dependencies, bench.repeats_runs = True, False
    return bench


def unbroken_runs(suite: Suite, bench: Bench) -> Runs:
    return Runs(bench.context, suite.item, Change(gold=b""), bench=bench)


def source_files(context: Context[SeededOptions], suite: Suite) -> dict[str, bytes]:
    """Returns the files that a fault may be put in. The workspace must hold no second copy of one."""
    layout, language, glob = layout_of(suite.tree), suite.language, context.options.file_glob
    code = [path for path in suite.tree.paths if path.endswith(language.suffixes) and not is_a_bundle(language, path)]
    texts = _readable(suite.tree, code)
    lines = {path: set(re.findall(rb"\S[^\n]{7,}", text)) for path, text in texts.items()}

    def has_a_copy(path: str) -> bool:
        own = lines[path]
        return any(len(own & other) > _SHARE_OF_A_COPY * len(own) for other in lines.values() if other is not own)

    return {
        path: texts[path]
        for path in layout.shipped
        if path in texts and fnmatchcase(path, glob) and not layout.is_protected(path, suite.config.protect)
        if suite.reaching(path) and not has_a_copy(path)
    }


def is_a_bundle(language: Language, path: str) -> bool:
    return bool(re.search(language.bundles, path) and re.fullmatch(r"[\w./@-]+", path, re.ASCII))


def _surveyed(context: Context[SeededOptions], suite: Suite) -> Suite:
    """A steady test passes warm with coverage, and cold as if on another day and machine."""
    options = context.options
    cap = 2 * options.p2p_budget_sec + _START_UP_SEC if suite.is_narrowed_by_name else options.validation_timeout_sec
    with bench_of(context, suite) as bench:
        runs, elsewhere = unbroken_runs(suite, bench), suite.config.replace(probe=Probe(elsewhere=True))
        limited = elsewhere if options.p2p == "full" else elsewhere.replace(timeout_sec=cap)
        settled, whole = runs.settled(AS_THE_NOP, limited)
    if not whole.was_stopped and PASSED not in whole.outcomes.values():
        raise TryAnother(BROKEN, "no test passes", whole.log)
    is_quick = not whole.was_stopped and whole.seconds <= options.p2p_budget_sec
    is_whole = (is_quick and options.p2p == "covering") or (not whole.was_stopped and options.p2p == "full")
    suite.fits_the_budget = is_whole or bool(context.plan.override.test)
    suite.config = suite.config.replace(may_rewrite=settled.may_rewrite)
    is_one_run = context.plan.override.test or (is_quick and not suite.is_narrowed_by_name)
    groups = [()] if is_one_run else [(path,) for path in suite.files]
    shipped = dict.fromkeys(layout_of(suite.tree).shipped, ())

    def mapped(runs: Runs, targets: tuple[str, ...]) -> tuple[TestConfig, TestRun, list[str]]:
        own = suite.config.replace(targets=targets)
        config, run = runs.settled("coverage", own.replace(probe=Probe(coverage=True, lines=shipped)))
        cold = whole if is_whole or not targets else runs.run(AS_THE_NOP, config.replace(probe=elsewhere.probe))
        return config, run, [test for test in with_outcome(run.outcomes, PASSED) if cold.outcomes.get(test) == PASSED]

    rewritten: set[str] = set()
    hung = set(with_outcome(whole.outcomes, "timeout"))
    for at in range(0, len(groups), step := 8 * job_count(context.plan.settings.jobs)):  # their coverage is large
        some = groups[at : at + step]
        for targets, (config, run, steady) in zip(some, _side_by_side(context, suite, some, mapped), strict=True):
            suite.add(targets, run, _fair(suite, steady))
            rewritten.update(config.may_rewrite)
            hung.update(with_outcome(run.outcomes, "timeout"))
    if not suite.tests:
        raise TryAnother(BROKEN, "no test passes twice", whole.log)
    suite.config = suite.config.replace(may_rewrite=tuple(sorted(rewritten)), deselect=tuple(sorted(hung)))
    return suite


def _side_by_side[In, Out](
    context: Context[SeededOptions], suite: Suite, items: Sequence[In], work: Callable[[Runs, In], Out]
) -> list[Out]:
    results: dict[int, Out] = {}
    todo = iter(range(len(items)))

    def worker() -> None:
        with bench_of(context, suite) as bench:
            for at in todo:
                results[at] = work(unbroken_runs(suite, bench), items[at])

    with ThreadPoolExecutor(jobs := job_count(context.plan.settings.jobs)) as pool:
        for future in [pool.submit(worker) for _ in range(jobs)]:
            future.result()
    return [results[at] for at in range(len(items))]


def _fair(suite: Suite, tests: list[str]) -> list[str]:
    """Leaves out the cases that are named after a private file, which a fix is free to rename."""
    private = [path for path in layout_of(suite.tree).shipped if path.rpartition("/")[2].startswith("_")]
    paths = {test.partition("::")[0] for test in tests} & suite.files.keys()
    text = "\n".join(suite.files[path].text.decode() for path in paths)
    unfair = fair_ids.naming_private_files(tests, private, text, suite.language.test_ids)
    return [test for test in tests if test not in unfair]


def _test_files(tree: Tree, language: Language) -> dict[str, TestFile]:
    layout, syntax_of, split = layout_of(tree), language.test_syntax, language.split_inline
    texts = _readable(tree, [path for path in layout.test_files if path.endswith(language.suffixes)])
    if split:
        texts |= {path: split(text.decode())[1].encode() for path, text in texts.items() if not layout.is_test(path)}
    return {path: TestFile(path, text, syntax_of(path), text, ()) for path, text in texts.items() if syntax_of}


def _readable(tree: Tree, paths: Sequence[str]) -> dict[str, bytes]:
    """Returns those of the files that are plain UTF-8, and not huge."""
    plain = (path for path in paths if path in tree.entries and tree.entries[path].mode in _PLAIN_FILES)
    texts = tree.mirror.read(tree.commit, (path for path in plain if tree.sizes[path] <= _MAX_FILE_BYTES))
    return {path: text for path, text in texts.items() if text.decode(errors="replace").encode() == text}
