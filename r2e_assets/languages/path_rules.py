"""How a language names its tests and its runners' settings."""

from collections.abc import Iterable
from dataclasses import dataclass

from verifier.paths import PathClasses


@dataclass(frozen=True)
class PathRules:
    """Regular expressions, each of which is searched for in a path."""

    tests: tuple[str, ...]  # tests, their helpers and their data
    settings: tuple[str, ...]  # other files that decide how tests run


# What every language has in common, and the names of those that have no folder here.
COMMON = PathRules(
    tests=(
        r"(^|/)(?i:tests?|__tests__|__snapshots__|__mocks__|__fixtures__|testdata|test[-_]data|e2e)/",
        r"(^|/)(?i:(unit|integration|functional)[-_]?tests?|test[-_]?(utils?|helpers?|suite))/",
        r"^(testing|specs?|fixtures)/",
        r"(^|/)test_[^/]*\.(c|cc|cpp|rb|sh)$",
        r"(_tests?\.(c|cc|cpp|rb|exs|dart)|_spec\.rb|\.snap)$",
        r"[a-z0-9]Tests?\.(java|kt|cs|php|scala|swift)$",
    ),
    settings=(r"(^|/)((GNUm|M|m)akefile|[Jj]ustfile|run_?tests?(\.\w+)?)$",),
)
OTHER_CODE = tuple(
    f".{suffix}"
    for suffix in [
        "c",
        "h",
        "cc",
        "cpp",
        "cxx",
        "hpp",
        "s",
        "java",
        "kt",
        "scala",
        "cs",
        "swift",
        "rb",
        "php",
        "pl",
        "lua",
        "ex",
        "dart",
        "sh",
        "pyi",
        "pxd",
        "vue",
        "svelte",
    ]
)


def combined(rules: Iterable[PathRules]) -> PathClasses:
    """Joins the rules. All apply to every repository, since one language's tests may run another's code."""
    rules = list(rules)
    tests = "|".join(pattern for each in rules for pattern in each.tests)
    settings = "|".join(pattern for each in rules for pattern in each.settings)
    return PathClasses(tests, settings)
