"""What kind of files a change touches."""

import re
from collections.abc import Iterable

from r2e_assets.languages import is_test
from verifier.paths import is_docs

_CHANGELOG = re.compile(
    r"(?i)(^|/)(change(s|log)?|history|news|release[-_]?notes|versions)(\.\w+)?$|(^|/)(changelog\.d|changes|news(fragments)?|\.changeset)/"
)


def classify(paths: Iterable[str]) -> str:
    """Returns `test_only`, `docs_only`, `tests_and_docs`, or `keep` when there is source among them."""
    kinds = {"test_only" if is_test(path) else "docs_only" if is_docs(path) else "keep" for path in paths}
    return "keep" if "keep" in kinds else kinds.pop() if len(kinds) == 1 else "tests_and_docs"


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.search(path)) and is_docs(path)
