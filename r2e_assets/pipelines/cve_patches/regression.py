"""With --llm: a regression test for a fix that has none."""

import re
from dataclasses import replace

from r2e_assets.errors import Skip
from r2e_assets.models import Item, Record
from r2e_assets.pipelines import graded
from r2e_assets.pipelines.asking import ask, quoted
from r2e_assets.pipelines.base import Context
from r2e_assets.pipelines.written_tests import check_tests
from r2e_assets.toolchains.python.definitions import definitions
from verifier.paths import is_docs, is_test

ATTEMPTS = 3
_PATH = "tests/test_r2e_regression.py"


class Regression(Record):
    tests: str


def python_source(item: Item) -> list[str]:
    return [path for path in item.paths if path.endswith(".py") and not is_test(path) and not is_docs(path)]


def with_written_test(context: Context[graded.GradedOptions], item: Item) -> Item:
    before, after = (context.tree(commit).texts(python_source(item)) for commit in (item.base, item.head))
    old = "\n".join(before.values())
    defined = {name.rpartition(".")[2] for path, text in after.items() for name in definitions(path, text)}
    invented = {name for name in defined if name not in old}
    # The new file guards against no regression, so the whole suite must.
    whole = replace(context, options=context.options.but(p2p="full"))

    def accept(reply: Regression) -> Item:
        check_tests(reply.tests, 1, 1)
        if used := invented.intersection(re.findall(r"\w+", reply.tests)):
            raise Skip("tests_need_the_fix", f"only this one fix has {min(used)}, so its absence shows no flaw")
        head = context.with_files(item.head, {_PATH: reply.tests.encode()})
        proved = graded.prove(whole, context.mirror.with_files([item.but(head=head)])[0])
        if not proved.evidence or not any(test.startswith(_PATH) for test in proved.evidence.tests.fail_to_pass):
            raise Skip("no_fail_to_pass", "the new test does not tell the fix from the flaw")
        return proved.but(facts=item.facts | {"poc_synthesized": True})

    return ask(
        context,
        item,
        "regression_test",
        Regression,
        accept,
        ATTEMPTS,
        advisory=quoted(f"{item.title}\n\n{item.texts['advisory']}"),
        diff=quoted(context.mirror.diff(item.base, item.head)),
        source=quoted("\n".join(f"# {path}\n{text}" for path, text in after.items())),
        seconds=context.options.test_timeout_sec,
    )
