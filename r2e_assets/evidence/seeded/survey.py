"""Sets a repository up as it stands, and finds its tests and the source files that a fault may be put in."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from r2e_assets import languages
from r2e_assets.context import Context
from r2e_assets.context.options import SeededOptions
from r2e_assets.core.errors import NotApplicable
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.layout import layout_of
from r2e_assets.evidence.seeded.mapping import fill, shared_folders
from r2e_assets.evidence.seeded.suite import Suite
from r2e_assets.evidence.setups import BROKEN, TryAnother, first_that_works
from r2e_assets.evidence.test_files import TestFile
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.base import Job, Language, Setup

_MAX_FILE_BYTES = 1 << 20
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
        suite = Suite(item, tree, language, setup, config, files, can_narrow=not override.test)
        fill(context, suite)
        return suite

    return first_that_works(job, language, attempt)


def source_files(context: Context[SeededOptions], suite: Suite) -> dict[str, bytes]:
    """Returns the files that a fault may be put in. The workspace must hold no second copy of one."""
    layout, language, glob = layout_of(suite.tree), suite.language, context.options.file_glob
    code = [path for path in suite.tree.paths if path.endswith(language.suffixes) and not is_a_bundle(language, path)]
    texts = _readable(suite.tree, code)
    lines = {path: set(re.findall(rb"\S[^\n]{7,}", text)) for path, text in texts.items()}
    holders = defaultdict(list)
    for path, own in lines.items():
        for line in own:
            holders[line].append(path)

    def has_a_copy(path: str) -> bool:
        shared = Counter(other for line in lines[path] for other in holders[line] if other != path)
        return max(shared.values(), default=0) > _SHARE_OF_A_COPY * len(lines[path])

    return {
        path: texts[path]
        for path in layout.shipped
        if path in texts and fnmatchcase(path, glob) and not layout.is_protected(path, suite.config.protect)
        if suite.reaching(path) and not has_a_copy(path)
        if not suite.unmapped_files or _has_mapped_tests_nearby(suite, path)
    }


def is_a_bundle(language: Language, path: str) -> bool:
    return bool(re.search(language.bundles, path) and re.fullmatch(r"[\w./@-]+", path, re.ASCII))


def _has_mapped_tests_nearby(suite: Suite, path: str) -> bool:
    """Its nearest test files are those that share the most folders with it, and of these any that bear its name."""
    stem = posixpath.basename(path).partition(".")[0].strip("_")
    nearness = {test: (shared_folders(test, path), stem in posixpath.basename(test)) for test in suite.files}
    nearest = max(nearness.values())
    return any(nearness[test] == nearest for test in suite.files.keys() - suite.unmapped_files)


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
