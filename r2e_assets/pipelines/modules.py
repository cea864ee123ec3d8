"""For the pipelines that make tasks of today's Python source: its modules, and a set-up that imports them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pydantic import Field

from r2e_assets import toolchains
from r2e_assets.errors import NotApplicable
from r2e_assets.files import write_files
from r2e_assets.models import Evidence, Instruction, Item
from r2e_assets.pipelines import benches
from r2e_assets.pipelines.base import Context, Options
from r2e_assets.pipelines.repair import repairing
from r2e_assets.sandbox.base import Command, read_log
from r2e_assets.tasks.trial import LOG_CHARS
from r2e_assets.toolchains.base import Job, Setup
from verifier.paths import is_docs, is_protected

_MAX_MODULE_BYTES = 1 << 20
_IMPORT_TIMEOUT_SEC = 120
_NOT_LIBRARY = re.compile(r"(^|/)(examples?|benchmarks?|scripts?|_?vendor(ed)?|\.\w+)/|(^|/)(setup|__main__)\.py$")


class SourceOptions(Options):
    file_glob: str = Field(default="*", description="Only source files whose path matches are used.")
    validation_timeout_sec: int = Field(default=300, ge=1, description="The most that one run of tests may take.")
    test_timeout_sec: int = Field(default=60, ge=1, description="The most that one hidden test may take.")


@dataclass(frozen=True)
class Module:
    path: str
    root: str  # the folder that it is imported from
    name: str

    @classmethod
    def at(cls, path: str, root: str) -> "Module":
        return cls(path, root, path[len(root) : -len(".py")].removesuffix("/__init__").replace("/", "."))

    @classmethod
    def of(cls, item: Item) -> "Module":
        return cls.at(item.facts["source_path"], item.facts["import_root"])

    @property
    def package(self) -> str:
        return self.name.partition(".")[0]

    @property
    def facts(self) -> dict[str, str]:
        return {"source_path": self.path, "import_root": self.root}


def library(context: Context[SourceOptions]) -> dict[Module, bytes]:
    """The head's importable modules, without tests, docs and scripts."""
    tree, found = context.tree(context.plan.head), {}
    for path, size in tree.sizes.items():
        wanted = path.endswith(".py") and size <= _MAX_MODULE_BYTES and fnmatchcase(path, context.options.file_glob)
        if wanted and not (
            is_protected(path, context.plan.override.protect) or is_docs(path) or _NOT_LIBRARY.search(path)
        ):
            folders = ["", *(path[: slash.end()] for slash in re.finditer("/", path))]
            for root, inner in zip(folders, [*folders[1:], None], strict=True):
                holds_source = root.endswith(("src/", "lib/")) or path.count("/") == 0
                if holds_source or f"{inner}__init__.py" in tree.sizes:
                    found[path] = Module.at(path, root)
                    break
    importable = [path for path, module in found.items() if all(map(str.isidentifier, module.name.split(".")))]
    if not importable:
        raise NotApplicable(f"it has no Python module that matches file_glob={context.options.file_glob}")
    return {found[path]: source for path, source in context.mirror.read(tree.commit, importable).items()}


def at_head(context: Context[Any]) -> Item:
    (head,) = context.mirror.log("-1", context.plan.head)
    return Item(key=head.key, base=head.head, head=head.head, date=head.date, title="")


@contextmanager
def workbench(context: Context[Any], item: Item) -> Iterator[tuple[benches.Bench, Evidence]]:
    """The head, set up so that the item's package can be imported."""
    found = context.once(f"set-up of {Module.of(item).package}", lambda: repairing(_set_up)(context, item))
    with benches.bench(context, item, Setup(found.recipe, found.tests)) as bench:
        context.sandbox.keep(bench.environment)
        yield bench, found


def run(bench: benches.Bench, script: str, files: Mapping[str, bytes], seconds: int) -> tuple[bytes | None, str]:
    """Run a script with `files` in /probe, and no network. Returns what it left in /logs/result, and its output."""
    with bench.context.home.scratch(in_memory=True) as scratch:
        write_files(scratch / "probe", dict(files))
        (scratch / "logs").mkdir()
        env = {"PYTHONPATH": "/probe", "PYTHONHASHSEED": "0", "HOME": "/tmp"}
        command = Command(f"exec </dev/null\n{script}", scratch / "logs", seconds, {"/probe": scratch / "probe"}, env)
        done = bench.context.sandbox.run(bench.image, command)
        return read_log(scratch / "logs", "result"), done.output.decode(errors="replace")[-LOG_CHARS:]


def written_instruction(context: Context[Any], item: Item) -> Instruction:
    """These pipelines write it along with the tests."""
    assert item.instruction
    return item.instruction


def _set_up(context: Context[Any], item: Item) -> Evidence:
    tree, module, python = context.tree(item.base), Module.of(item), toolchains.TOOLCHAINS["python"]
    check = f"import sys; sys.path.insert(0, sys.argv[1]); import pytest, {module.package}"
    script = f"python -c '{check}' \"/workspace/$(cat /probe/root)\" && touch /logs/result"

    def attempt(setup: Setup) -> Evidence:
        with benches.bench(context, item, setup) as bench:
            result, log = run(bench, script, {"root": module.root.encode()}, _IMPORT_TIMEOUT_SEC)
            if result is None:
                raise benches.TryAnother(benches.BROKEN, f"{module.package} cannot be imported", log)
            context.sandbox.keep(bench.environment)
        return Evidence(toolchain=python.name, recipe=setup.recipe, tests=setup.tests)

    job = Job(context.sandbox, tree, tree, item.date, (), (module.path,), context.plan.override)
    return benches.first_that_works(job, python, attempt)
