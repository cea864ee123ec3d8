"""The languages whose repositories can be set up with no help."""

from collections.abc import Callable, Iterator, Sequence

from r2e_assets.clients.git import Tree
from r2e_assets.models import Override, Recipe, TestConfig
from r2e_assets.toolchains import go, node, python, rust
from r2e_assets.toolchains.base import Job, Setup, Toolchain
from verifier.runners import EXIT_CODE


def _only_the_override(job: Job) -> Iterator[Callable[[], Setup]]:
    yield lambda: Setup(Recipe(build=job.override.install), TestConfig(runner=EXIT_CODE))


OTHER = Toolchain("other", (), (), _only_the_override, lambda path, text: {})
TOOLCHAINS = {each.name: each for each in (python.TOOLCHAIN, go.TOOLCHAIN, rust.TOOLCHAIN, node.TOOLCHAIN, OTHER)}


def choose(tree: Tree, paths: Sequence[str], override: Override) -> Toolchain | None:
    """The toolchain for a change to these files."""
    found = next((each for each in TOOLCHAINS.values() if each.fits(tree, paths)), None)
    return found or (OTHER if override.test else None)


def overridden(setup: Setup, override: Override) -> Iterator[Setup]:
    """The set-up with the override's general settings. A test command is tried with each reader that might fit it."""
    recipe = setup.recipe.but(
        image=override.base_image or setup.recipe.image,
        system_packages=tuple(sorted({*setup.recipe.system_packages, *override.system_packages})),
        env={**setup.recipe.env, **override.env},
    )
    tests = setup.tests.but(protect=(*setup.tests.protect, *override.protect))
    if not override.test:
        yield Setup(recipe, tests)
        return
    # A script that the command names decides how the tests run, so the agent's version of it is not used.
    named = [word.removeprefix("./") for word in override.test.split() if word.endswith(".sh") or word.startswith("./")]
    tests = tests.but(command=override.test, needs=(), protect=(*tests.protect, *named))
    for runner in ["junit"] if "R2E_REPORT" in override.test else dict.fromkeys([tests.runner, EXIT_CODE]):
        yield Setup(recipe, tests.but(runner=runner))
