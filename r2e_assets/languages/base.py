"""What a language must supply for its repositories to give test-graded tasks."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from r2e_assets.core.errors import Fault
from r2e_assets.core.records import Override, Recipe, TestConfig
from r2e_assets.git.mirror import Tree
from r2e_assets.languages.cheats import Cheat
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.path_rules import PathRules
from r2e_assets.languages.reproducing import Reproducing
from r2e_assets.languages.syntax import Definition
from r2e_assets.languages.test_ids import TestIds
from r2e_assets.languages.test_syntax import TestSyntax
from r2e_assets.sandbox import runtimes
from r2e_assets.sandbox.base import Sandbox
from verifier.paths import PathClasses


@dataclass(frozen=True)
class Job:
    """A commit to set up."""

    sandbox: Sandbox
    base: Tree
    head: Tree
    date: datetime
    test_paths: Sequence[str]  # those that the change adds or edits
    code_paths: Sequence[str]  # the source files that it changes
    override: Override
    path_classes: PathClasses

    def runtime(self, name: str, repository: str, default: str, least: str = "") -> Recipe:
        """Returns a recipe on the official image of the host's version, or else of `default`, or else of `least`."""
        host, least = (
            ".".join(each.split(".")[: default.count(".") + 1]) for each in (runtimes.host_release(name), least)
        )
        fitting = [each for each in dict.fromkeys([host, default, least]) if each and numbers(each) >= numbers(least)]
        choices = [self.override.version] if self.override.version else fitting
        for version in choices:
            image = self.override.base_image or f"{repository}:{version}"
            if self.sandbox.offers(name, version, image):
                return Recipe(runtime=name, version=version, image=image)
        raise Fault(
            f"{self.sandbox.name} has no {name} {' or '.join(choices)}: install it for bubblewrap,"
            f" or use Docker with access to the {repository} image"
        )


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    tests: TestConfig


@dataclass(frozen=True)
class Language:
    name: str
    suffixes: tuple[str, ...]  # of its source files
    markers: tuple[str, ...]  # a repository in this language has one of these at its top; empty if it needs none
    paths: PathRules
    runner: str  # its module in verifier/runners
    # Ways to set a commit up, best first. The next is tried only if one fails, by raising BuildFailed or in the tests.
    setups: Callable[[Job], Iterator[Callable[[], Setup]]]
    definitions: Callable[[str, str], dict[str, Definition]]  # from a path and its text, by qualified name
    test_ids: TestIds = field(default_factory=TestIds)
    test_syntax: Callable[[str], TestSyntax] | None = None  # for the file at this path
    code_syntax: Callable[[str], CodeSyntax] | None = None  # for the file at this path
    checks_names_first: bool = True  # one name that is missing can keep every test of a file from running
    has_coverage: bool = True  # its runner's probe tells which code a run reached
    reproducing: Reproducing | None = None
    holds_tests: Callable[[str, str], bool] = field(default=lambda path, text: False)
    # From a source file's path and text to the paths that it may import. One that ends in a slash is a whole folder.
    imports: Callable[[str, str], Iterable[str]] = field(default=lambda path, text: ())
    ships: Callable[[Tree, str], bool] = field(default=lambda tree, path: False)  # it is installed with the package
    collected: Callable[[Tree], Sequence[str]] = field(default=lambda tree: ())  # globs that the runner's settings add
    # From a source file's path, its text on the base and its text with the fix, to its stub. See stubs.py.
    stub: Callable[[str, str, str], str] = field(default=lambda path, old, new: old)
    cheats: Sequence[Cheat] = ()
    ecosystem: str = ""  # OSV's name for its package registry
    package_names: Mapping[str, str] = field(default_factory=dict)  # by manifest, a pattern that finds the name
    manifests: str = "(?!)"  # a pattern for the top-level files that declare its dependencies
    # For a language that keeps tests inside source files: from such a file's text to its source and its tests.
    split_inline: Callable[[str], tuple[str, str]] | None = None
    bundles: str = "(?!)"  # a pattern for the paths of committed build output, which is a copy of the source
    # From a recipe to the `clean_up` of a start patch on its image. See sandbox/environment.py.
    start_clean_up: Callable[[Recipe], str | None] = field(default=lambda recipe: "")

    def fits(self, tree: Tree, paths: Sequence[str]) -> bool:
        has_marker = not self.markers or any(marker in tree.sizes for marker in self.markers)
        return has_marker and any(path.endswith(self.suffixes) for path in paths)


def toml_name(*tables: str) -> str:
    """Returns a pattern that finds the `name` key in one of these TOML tables."""
    return rf"(?m)^\[(?:{'|'.join(map(re.escape, tables))})\]\s*\n(?:[^\[\n].*\n|\n)*?" r"name\s*=\s*[\"']([^\"']+)"


def numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]
