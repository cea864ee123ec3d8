"""What kind of files a change touches."""

from collections.abc import Iterable

from r2e_assets.languages import is_test
from verifier.paths import is_docs


def classify(paths: Iterable[str]) -> str:
    """Returns `test_only`, `docs_only`, `tests_and_docs`, or `keep` when there is source among them."""
    kinds = {"test_only" if is_test(path) else "docs_only" if is_docs(path) else "keep" for path in paths}
    return "keep" if "keep" in kinds else kinds.pop() if len(kinds) == 1 else "tests_and_docs"
