"""The languages whose repositories can be set up with no help. Each is a folder here, and a line in LANGUAGES."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from r2e_assets.core.records import Override, Recipe, TestConfig
from r2e_assets.git.mirror import Tree
from r2e_assets.languages import go, node, python, rust
from r2e_assets.languages.base import Job, Language, Setup
from r2e_assets.languages.path_rules import COMMON, OTHER_CODE, combined
from r2e_assets.languages.test_ids import TestIds
from verifier.runners import EXIT_CODE


def _only_the_override(job: Job) -> Iterator[Callable[[], Setup]]:
    yield lambda: Setup(Recipe(build=job.override.install), TestConfig(runner=EXIT_CODE))


OTHER = Language(
    name="other",
    suffixes=(),
    markers=(),
    paths=COMMON,
    runner=EXIT_CODE,
    setups=_only_the_override,
    definitions=lambda path, text: {},
)
LANGUAGES = {each.name: each for each in (python.LANGUAGE, go.LANGUAGE, rust.LANGUAGE, node.LANGUAGE, OTHER)}
PATHS = combined(language.paths for language in LANGUAGES.values())
_CODE_SUFFIXES = (*OTHER_CODE, *(suffix for each in LANGUAGES.values() for suffix in each.suffixes))
is_test, is_protected = PATHS.is_test, PATHS.is_protected


def choose(tree: Tree, paths: Sequence[str], override: Override) -> Language | None:
    """Returns the language of a change to these files."""
    found = next((each for each in LANGUAGES.values() if each.fits(tree, paths)), None)
    return found or (OTHER if override.test else None)


def language_of(runner: str) -> Language:
    return next((each for each in LANGUAGES.values() if each.runner == runner), OTHER)


def language_of_file(path: str) -> Language:
    return next((each for each in LANGUAGES.values() if path.endswith(each.suffixes)), OTHER)


def is_code(path: str) -> bool:
    return path.endswith(_CODE_SUFFIXES)


def ids_of(runner: str) -> TestIds:
    """Returns the reader of a runner's test ids."""
    return language_of(runner).test_ids


def narrowed(config: TestConfig, tests: Iterable[str]) -> TestConfig:
    """Returns settings that run as little beside these tests as the runner allows."""
    return config if config.command else ids_of(config.runner).narrowed(config, tests)


def completed(setup: Setup, override: Override) -> Iterator[Setup]:
    """Adds the path rules and the override to a set-up. A test command is yielded with each runner that might fit."""
    recipe = setup.recipe.replace(
        image=override.base_image or setup.recipe.image,
        system_packages=tuple(sorted({*setup.recipe.system_packages, *override.system_packages})),
        env={**setup.recipe.env, **override.env},
    )
    tests = setup.tests.replace(
        test_paths=PATHS.tests,
        setting_paths=PATHS.settings,
        protect=(*setup.tests.protect, *override.protect),
    )
    if not override.test:
        yield Setup(recipe, tests)
        return
    # A script that the command names decides how the tests run, so the agent's version of it is not used.
    named = [word.removeprefix("./") for word in override.test.split() if word.endswith(".sh") or word.startswith("./")]
    tests = tests.replace(command=override.test, needs=(), protect=(*tests.protect, *named))
    for runner in ["junit"] if "R2E_REPORT" in override.test else dict.fromkeys([tests.runner, EXIT_CODE]):
        yield Setup(recipe, tests.replace(runner=runner))
