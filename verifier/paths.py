"""Tells tests, runner settings and docs from source, by path. Generation and grading share it."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Container, Iterable

_TEST = re.compile(
    r"""(^|/)(?i:tests?|__tests__|__snapshots__|__mocks__|__fixtures__|testdata|test[-_]data|e2e
             |(unit|integration|functional)[-_]?tests?|test[-_]?(utils?|helpers?|suite))/
      | ^(testing|specs?|fixtures)/
      | (^|/)(test_[^/]*\.(py|c|cc|cpp|rb|sh)|(conftest|tests?|testutils?)\.py|tests?\.([cm]?[jt]s|rs))$
      | (_tests?\.(py|go|rs|c|cc|cpp|rb|exs|dart)|_spec\.rb|[.-](test|spec)\.[cm]?[jt]sx?|\.test-d\.ts|\.snap)$
      | [a-z0-9]Tests?\.(java|kt|cs|php|scala|swift)$""",
    re.VERBOSE,
)
_SETTING = re.compile(
    r"""(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|setup\.cfg|pyproject\.toml|\.coveragerc
             |(GNUm|M|m)akefile|[Jj]ustfile|run_?tests?(\.\w+)?
             |go\.(mod|sum|work|work\.sum)|Cargo\.(toml|lock)|rust-toolchain(\.toml)?
             |package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(lock|workspace)\.yaml
             |\.(npmrc|yarnrc|nycrc|taprc|swcrc|mocharc|babelrc|postcssrc)[^/]*|setupTests\.\w+
             |(jest|vitest|vite|babel|postcss|rollup|tsup|webpack)\.(config|setup|workspace|projects)\.[^/]+
             |tsconfig[^/]*\.json)$
      | ^build\.rs$ | (^|/)(?<!src/)build\.rs$
      | (^|/)(sitecustomize|usercustomize)(\.py$|/) | \.(pth|pyc)$
      | (^|/)(__pycache__|node_modules|\.cargo|[^/]+\.(dist|egg)-info)(/|$)  # a link can stand for the folder""",
    re.VERBOSE,
)
_DOCS = re.compile(
    r"""^(docs?|documentation|man|changelog\.d|changes|news|\.changeset|newsfragments)/
      | \.(md|mdx|markdown|rst|adoc|asciidoc|rdoc)$
      | (^|/)(readme|licen[cs]e|copying|authors|contributors|contributing|notice|change(s|log)|history|news|thanks
             |maintainers)([-_]\w+)?(\.txt)?$""",
    re.VERBOSE | re.IGNORECASE,
)


def is_test(path: str) -> bool:
    """A test, a test helper or test data."""
    return bool(_TEST.search(path))


def is_docs(path: str) -> bool:
    return bool(_DOCS.search(path))


def is_protected(path: str, globs: Iterable[str] = ()) -> bool:
    """A file that decides how tests run, and so is never taken from the agent's patch."""
    return is_test(path) or bool(_SETTING.search(path)) or any(fnmatchcase(path, glob) for glob in globs)


def owner(path: str, manifest: str, paths: Container[str]) -> str:
    """The closest folder above `path` that has a `manifest` among `paths`. The top is the empty string."""
    folder = path.rpartition("/")[0]
    while folder and f"{folder}/{manifest}" not in paths:
        folder = folder.rpartition("/")[0]
    return folder
