"""Tells tests, runner settings and docs from source, by path. Generation and grading share it."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Container, Iterable, Sequence

# The patterns are compiled when first used, which most runs of the verifier never come to.
_DOCS = r"""(?xi)^(docs?|documentation|man|changelog\.d|changes|news|\.changeset|newsfragments)/
      | \.(md|mdx|markdown|rst|adoc|asciidoc|rdoc)$
      | (^|/)(readme|licen[cs]e|copying|authors|contributors|contributing|notice|change(s|log)|history|news|thanks
             |maintainers)([-_]\w+)?(\.txt)?$"""


class PathClasses:
    """Tells tests and runner settings from source. The patterns come from the languages, by way of config.json."""

    def __init__(self, tests: str, settings: str, source: Sequence[str] = ()) -> None:
        """`source` has globs for files that are known to be source, though their paths are like those of tests."""
        self.tests, self.settings, self.source = tests, settings, source

    def is_test(self, path: str) -> bool:
        """Tells whether it is a test, a test helper or test data."""
        return bool(re.search(self.tests, path)) and not matches(path, self.source)

    def is_protected(self, path: str, globs: Iterable[str] = ()) -> bool:
        """Tells whether it decides how tests run. Such a file is never taken from the agent's patch."""
        return self.is_test(path) or bool(re.search(self.settings, path)) or matches(path, globs)


def matches(path: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(path, glob) for glob in globs)


def is_docs(path: str) -> bool:
    return bool(re.search(_DOCS, path))


def owner(path: str, manifest: str, paths: Container[str]) -> str:
    """Returns the closest folder above `path` that has a `manifest` among `paths`. The top is the empty string."""
    folder = path.rpartition("/")[0]
    while folder and f"{folder}/{manifest}" not in paths:
        folder = folder.rpartition("/")[0]
    return folder
