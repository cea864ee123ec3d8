"""The steps of the pipelines whose tasks are real changes, graded by the tests that came with them."""

import re
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from r2e_assets import toolchains
from r2e_assets.curation.interface import interface_section
from r2e_assets.errors import NotApplicable, Skip
from r2e_assets.models import ABSENT, Evidence, Instruction, Item
from r2e_assets.pipelines import benches, changes, evidence
from r2e_assets.pipelines.base import Context, DatedOptions
from r2e_assets.tasks.write import Draft
from r2e_assets.toolchains.base import Job, Setup, Toolchain
from verifier.patch import Patch
from verifier.paths import is_docs, is_protected, is_test


class GradedOptions(DatedOptions):
    max_source_files: int = Field(default=20, ge=1, description="A change to more source files is skipped.")
    p2p: Literal["touched", "full"] = Field(default="touched", description="Which tests guard against regressions.")
    validation_timeout_sec: int = Field(default=300, ge=1, description="The most that one run of the tests may take.")
    test_timeout_sec: int = Field(default=30, ge=1, description="The most that one test may take.")


def if_testable(source: Callable[[Context[Any]], list[Item]]) -> Callable[[Context[Any]], list[Item]]:
    def checked(context: Context[Any]) -> list[Item]:
        tree = context.tree(context.plan.head)
        if not toolchains.choose(tree, list(tree.paths), context.plan.override):
            raise NotApplicable("no toolchain fits this repository: give an override with a test command")
        return source(context)

    return checked


def screen(context: Context[GradedOptions], item: Item) -> Item:
    changes.check_shape(item)
    code = _code_paths(context, item)
    changes_source, inline_tests = _inline_changes(context, item)
    if not changes_source:
        raise Skip("no_source_change")
    if not _test_paths(item) and not inline_tests:
        raise Skip("no_test_change")
    if len(code) > context.options.max_source_files:
        raise Skip("too_many_source_files")
    return item.but(fingerprint=changes.fingerprint(changes.checked_diff(context, item, code)))


def prove(context: Context[GradedOptions], item: Item) -> Item:
    options, toolchain = context.options, _toolchain(context, item)
    job = Job(
        context.sandbox,
        context.tree(item.base),
        context.tree(item.head),
        item.date,
        _test_paths(item),
        _code_paths(context, item),
        context.plan.override,
    )

    def attempt(setup: Setup) -> Evidence:
        config = setup.tests.but(
            hidden={file.path: file.mode for file in item.files if is_protected(file.path, setup.tests.protect)},
            targets=setup.tests.targets if options.p2p == "touched" else (),
            timeout_sec=options.validation_timeout_sec,
            test_timeout_sec=options.test_timeout_sec,
        )
        found = Evidence(toolchain=toolchain.name, recipe=setup.recipe, tests=config)
        with benches.bench(context, item, setup) as bench:
            config, unstable = evidence.fail_to_pass(bench, config, *_hidden_and_gold(context, item, found))
            context.sandbox.keep(bench.environment)
        # Graders are often slower than this machine, and a correct fix must not run out of time there.
        config = config.but(timeout_sec=2 * config.timeout_sec, test_timeout_sec=2 * config.test_timeout_sec)
        return found.but(tests=config, unstable=unstable)

    return item.but(evidence=benches.first_that_works(job, toolchain, attempt))


def instruct(context: Context[GradedOptions], item: Item) -> Instruction:
    assert item.evidence
    patch = Patch(context.mirror.diff(item.base, item.head))
    code, tests = _code_paths(context, item), _test_paths(item)
    read = toolchains.TOOLCHAINS[item.evidence.toolchain].definitions
    before, after = (
        {path: read(path, text) for path, text in context.tree(commit).texts(code).items()}
        for commit in (item.base, item.head)
    )
    new_tests = "\n".join([*changes.added_lines(patch, tests), *_inline_changes(context, item)[1]])
    named = {word for test in item.evidence.tests.fail_to_pass for word in re.findall(r"\w+", test.partition("[")[0])}
    test_names = {
        word
        for word in {*named, *re.findall(r"(?:def|func|fn|class) (\w+)", new_tests)}
        if re.match(r"test_\w|[tT]est[A-Z]|\w+Tests?$", word)
    }
    return changes.describe(context, item, patch, code, test_names, interface_section(before, after, new_tests))


def build(context: Context[GradedOptions], item: Item) -> Draft:
    assert item.evidence
    tests = item.evidence.tests
    hidden, gold = _hidden_and_gold(context, item, item.evidence)
    calibration = changes.calibration(Patch(gold))
    if calibration["difficulty"] == "trivial" and len(tests.fail_to_pass) > 1:
        calibration["difficulty"] = "small"
    counts = {"f2p_count": len(tests.fail_to_pass), "p2p_count": len(tests.pass_to_pass)}
    return Draft(
        environment=context.environment(item.evidence.recipe, item),
        solution=gold,
        tests=tests,
        hidden=hidden,
        calibration={**calibration, **counts, "source_files": len(_code_paths(context, item))},
        facts={
            "base_commit": item.base,
            "commit_sha": item.head,
            "fail_to_pass": tests.fail_to_pass,
            "pass_to_pass": tests.pass_to_pass,
            "unstable_tests": item.evidence.unstable,
            "validation_status": "verified",
        },
    )


def _hidden_and_gold(context: Context[Any], item: Item, found: Evidence) -> tuple[dict[str, bytes], bytes]:
    source = [path for path in item.paths if path not in found.tests.hidden]
    if not source:
        raise Skip("no_source_change")
    return context.mirror.read(item.head, found.tests.hidden), context.mirror.diff(item.base, item.head, source)


def _inline_changes(context: Context[Any], item: Item) -> tuple[bool, list[str]]:
    """Whether the change is to more than the tests inside source files, and the lines that it adds to those."""
    code, new_lines = set(_code_paths(context, item)), []
    for toolchain in toolchains.TOOLCHAINS.values():
        if split := toolchain.split_inline:
            paths = sorted(path for path in code if path.endswith(toolchain.suffixes))
            before, after = (context.tree(commit).texts(paths) for commit in (item.base, item.head))
            for path in paths:
                (old_source, old_tests), (source, tests) = split(before.get(path, "")), split(after.get(path, ""))
                new_lines += sorted(set(tests.splitlines()) - set(old_tests.splitlines()))
                if source.split() == old_source.split():
                    code.remove(path)
    return bool(code), new_lines


def _code_paths(context: Context[Any], item: Item) -> list[str]:
    return [path for path in item.paths if not is_protected(path, context.plan.override.protect) and not is_docs(path)]


def _test_paths(item: Item) -> list[str]:
    return [file.path for file in item.files if is_test(file.path) and file.mode != ABSENT]


def _toolchain(context: Context[Any], item: Item) -> Toolchain:
    """By the tests that the change touches; failing that by its source, or by the repository as a whole."""
    base = context.tree(item.base)
    for paths in filter(None, (_test_paths(item), item.paths, list(base.paths))):
        if found := toolchains.choose(base, paths, context.plan.override):
            return found
    raise Skip("no_toolchain")
