"""Tells tests from source by evidence: what the package ships and imports, what the runner collects, what tests name.

A path alone misleads both ways. A package may ship a module called `test`, and keep its tests' data beside its code.
"""

import glob
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from r2e_assets.git.mirror import Tree
from r2e_assets.languages import LANGUAGES, PATHS, is_code, language_of_file
from verifier.paths import PathClasses, is_docs, matches

_MAX_SCANNED_BYTES = 2 << 20
_MOST_SCANS = 50_000
_NOT_SHIPPED = re.compile(r"(^|/)(examples?|bench(es|marks?)?|scripts?|tools|fuzz|\.\w+)/|(^|/)setup\.py$")
_SERVES_TESTS = re.compile(r"(?i)util|helper|data|fixture|mock|snapshot|suite")
_FIXTURES = re.compile(r"(?i)(^|/)_*(fixtures?|golden|expected|snapshots?)_*/")
_QUOTED_PATH = re.compile(r"""["'`]([\w./*{}$%+-]{1,200})(?=["'`])|go:embed (\S+)""")


class _Scan(NamedTuple):
    names: frozenset[str]  # the parts of each path in its strings
    imports: frozenset[str]
    holds_tests: bool


_scans: dict[tuple[str, str], _Scan] = {}  # by path and content, since neighbouring commits share most files


@lru_cache(maxsize=8)
def layout_of(tree: Tree) -> Layout:
    return Layout(tree)


class Layout:
    """The classes of one commit's files. Nothing is read until a question needs it."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def is_test(self, path: str) -> bool:
        if PATHS.is_test(path) and self.classes.is_test(path):
            return True
        return path in self._collected or bool(self._as_test_data(path))

    def is_protected(self, path: str, globs: Iterable[str] = ()) -> bool:
        return self.is_test(path) or self.classes.is_protected(path, globs)

    def is_shipped_data(self, path: str) -> bool:
        return (
            not is_code(path) and not self.is_protected(path) and (not is_docs(path) or self._is_named_by_source(path))
        )

    @cached_property
    def classes(self) -> PathClasses:
        return PathClasses(PATHS.tests, PATHS.settings, self._source)

    @cached_property
    def more_tests(self) -> tuple[str, ...]:
        """Returns globs for the tests and the test data whose paths do not show that they are."""
        return tuple(
            sorted({*map(glob.escape, self._collected), *filter(None, map(self._as_test_data, self._tree.paths))})
        )

    @cached_property
    def test_files(self) -> list[str]:
        """Returns the files that have tests in them."""
        scans = self._scanned(self._code)
        is_collected = (path for path in self._code if self.is_test(path) or language_of_file(path).split_inline)
        return [path for path in is_collected if scans[path].holds_tests]

    def imports_of(self, path: str) -> frozenset[str]:
        return self._scanned([path])[path].imports

    @cached_property
    def _source(self) -> tuple[str, ...]:
        """Returns globs for the source whose paths are like those of tests."""
        alike = [path for path in self._code if PATHS.is_test(path) and not re.search(PATHS.settings, path)]
        found = self._imported(alike)
        places: dict[str, list[str]] = {}
        for path in alike:
            if path in found or language_of_file(path).ships(self._tree, path):
                places.setdefault(_test_like_part(path), []).append(path)
        globs = set()
        for place, paths in places.items():
            inside = [path for path in alike if path.startswith(place) and path not in found]
            has_tests = any(scan.holds_tests for scan in self._scanned(inside).values())
            is_inside_a_package = "/" in place.removeprefix("src/").rstrip("/")
            if (
                not has_tests
                and is_inside_a_package
                and not _SERVES_TESTS.search(posixpath.basename(place.rstrip("/")))
            ):
                globs.add(glob.escape(place) + ("*" if place.endswith("/") else ""))
            else:
                globs |= {glob.escape(path) for path in paths if path in found}
        return tuple(sorted(globs))

    def _imported(self, candidates: list[str]) -> set[str]:
        """Returns those that shipped code imports, directly or through others of them."""
        found: set[str] = set()
        importers = self.shipped if candidates else []
        while importers:
            wanted = {path for scan in self._scanned(importers).values() for path in scan.imports}
            importers = [
                path
                for path in candidates
                if path not in found
                and (path in wanted or (f"{posixpath.dirname(path)}/" in wanted and "_test." not in path))
            ]
            found.update(importers)
        return found

    @cached_property
    def _collected(self) -> set[str]:
        globs = [each for language in LANGUAGES.values() for each in language.collected(self._tree)]
        paths = [path for path in self._code if not PATHS.is_test(path) and matches(path, globs)] if globs else []
        holders = [path for path, scan in self._scanned(paths).items() if scan.holds_tests]
        return set(holders) - self._imported(holders)

    def _as_test_data(self, path: str) -> str:
        """Returns a glob that covers the file, if it is data that the tests name and the source does not."""
        if is_code(path) or self.classes.is_protected(path):
            return ""
        if self._is_named_by_source(path) and not _FIXTURES.search(path):
            return ""
        if self._names_in_tests.isdisjoint(self._names_of(path)):
            return ""
        folder = next(
            (each for each in self._data_folders(path) if posixpath.basename(each) in self._names_in_tests), ""
        )
        is_all_theirs = folder and (_FIXTURES.search(f"{folder}/") or folder not in self._folders_named_by_source)
        return f"{glob.escape(folder)}/*" if is_all_theirs else glob.escape(path)

    @cached_property
    def _folders_named_by_source(self) -> set[str]:
        named = (path for path in self._tree.paths if not is_code(path) and self._is_named_by_source(path))
        return {folder for path in named for folder in self._data_folders(path)}

    def _is_named_by_source(self, path: str) -> bool:
        """Code that adds a suffix to a name gives only the stem."""
        return not self._names_in_source.isdisjoint([*self._names_of(path), posixpath.basename(path).partition(".")[0]])

    def _names_of(self, path: str) -> list[str]:
        return [posixpath.basename(each) for each in (path, *self._data_folders(path))]

    def _data_folders(self, path: str) -> list[str]:
        """Returns the folders above the file that hold no code, from the top down."""
        above = (path[: slash.start()] for slash in re.finditer("/", path))
        return [folder for folder in above if folder not in self._code_folders]

    @cached_property
    def _code_folders(self) -> set[str]:
        """An empty file, such as the `__init__.py` of a folder of data, is no code."""
        paths = (path for path in self._code if self._tree.sizes[path])
        return {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}

    @cached_property
    def _names_in_source(self) -> set[str]:
        paths = [*self.shipped, *(path for path in self._code if matches(path, self._source))]
        return {name for scan in self._scanned(paths).values() for name in scan.names}

    @cached_property
    def _names_in_tests(self) -> set[str]:
        paths = [path for path in self._code if self.classes.is_test(path)]
        return {name for scan in self._scanned(paths).values() for name in scan.names}

    @cached_property
    def shipped(self) -> list[str]:
        """Returns the code that is neither tests, docs, examples nor scripts."""
        return [
            path for path in self._code if not (PATHS.is_protected(path) or is_docs(path) or _NOT_SHIPPED.search(path))
        ]

    @cached_property
    def _code(self) -> list[str]:
        return [path for path in self._tree.paths if is_code(path) and path in self._tree.entries]

    def _scanned(self, paths: list[str]) -> dict[str, _Scan]:
        keys = {path: (path, self._tree.entries[path].object_id) for path in paths}
        found = {path: scan for path, key in keys.items() if (scan := _scans.get(key))}
        unread = [path for path in paths if path not in found]
        texts = self._tree.texts(path for path in unread if self._tree.sizes[path] <= _MAX_SCANNED_BYTES)
        if len(_scans) > _MOST_SCANS:
            _scans.clear()
        for path in unread:
            found[path] = _scans[keys[path]] = _scan(path, texts.get(path, ""))
        return found


def _scan(path: str, text: str) -> _Scan:
    language = language_of_file(path)
    names = frozenset(name for found in _QUOTED_PATH.findall(text) for name in "".join(found).split("/") if name)
    return _Scan(names, frozenset(language.imports(path, text)), language.holds_tests(path, text))


def _test_like_part(path: str) -> str:
    """Returns the folder, with its slash, or else the file, whose name makes the path look like a test's."""
    return next((path[: slash.end()] for slash in re.finditer("/", path) if PATHS.is_test(path[: slash.end()])), path)
