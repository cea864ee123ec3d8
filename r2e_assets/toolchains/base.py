"""What a language must supply for its repositories to give test-graded tasks."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from r2e_assets.clients.git import Tree
from r2e_assets.errors import Fault
from r2e_assets.files import digest, write_atomic, write_files
from r2e_assets.models import Override, Recipe, TestConfig
from r2e_assets.sandbox import runtimes
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC, BuildFailed, Command, Sandbox, read_log, setup_failure
from r2e_assets.sandbox.environment import Environment
from r2e_assets.templating import render


@dataclass(frozen=True)
class Definition:
    signature: str
    parameters: tuple[str, ...] = ()
    summary: str = ""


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

    def runtime(self, name: str, repository: str, default: str, least: str = "") -> Recipe:
        """A recipe on the official image of the host's version, else of `default`, else of the `least` that will do."""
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

    def resolve(self, recipe: Recipe, tree: Tree, script: str, files: Mapping[str, str], key: object) -> dict[str, str]:
        """Lock dependencies, once for each `key`.

        The script runs in the sandbox, with the network, `tree` at /workspace and `files` in /lock. Returns what it
        wrote to /logs/lock, or raises BuildFailed.
        """
        home = self.sandbox.home
        path = home.cached("locks", digest(recipe, script, files, key))
        with home.lock("lock", path.name):
            if not path.exists():
                environment = Environment.of(recipe, tree.mirror, tree.commit)
                with self.sandbox.image(environment) as image, home.scratch() as scratch:
                    logs, inputs = scratch / "logs", scratch / "inputs"
                    write_files(
                        inputs, {"run.sh": script.encode(), **{name: text.encode() for name, text in files.items()}}
                    )
                    logs.mkdir()
                    run = "mkdir /logs/lock && bash -eu /lock/run.sh"
                    done = self.sandbox.run(
                        image, Command(run, logs, BUILD_TIMEOUT_SEC, {"/lock": inputs}, network=True)
                    )
                    written = {each.name: read_log(logs, f"lock/{each.name}") or b"" for each in logs.glob("lock/*")}
                result: object = {name: content.decode(errors="replace") for name, content in sorted(written.items())}
                if done.code or done.stopped:
                    failure = setup_failure(done.output.decode(errors="replace"))
                    if not isinstance(failure, BuildFailed):
                        raise failure
                    result = failure.log
                write_atomic(path, json.dumps(result))
        stored: dict[str, str] | str = json.loads(path.read_bytes())
        if isinstance(stored, str):
            raise BuildFailed(stored)
        return stored


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    tests: TestConfig


@dataclass(frozen=True)
class Toolchain:
    name: str
    suffixes: tuple[str, ...]  # of its source files
    markers: tuple[str, ...]  # a repository in this language has one of these at its top; empty if it needs none
    # Ways to set a commit up, best first. The next is tried only if one fails, by raising BuildFailed or in the tests.
    setups: Callable[[Job], Iterator[Callable[[], Setup]]]
    definitions: Callable[[str, str], dict[str, Definition]]  # from a path and its text, by qualified name
    # For a language that keeps tests inside source files: from such a file's text to its source and its tests.
    split_inline: Callable[[str], tuple[str, str]] | None = None

    def fits(self, tree: Tree, paths: Sequence[str]) -> bool:
        has_marker = not self.markers or any(marker in tree.sizes for marker in self.markers)
        return has_marker and any(path.endswith(self.suffixes) for path in paths)


def template(name: str, **values: object) -> str:
    return render(__package__, name, **values)


def numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]
