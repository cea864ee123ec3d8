"""With --llm: a regression test for a fix that has none."""

import re
from dataclasses import replace

from r2e_assets.context import Context
from r2e_assets.context.asking import Prompt, ask, quoted
from r2e_assets.context.options import GradedOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Record
from r2e_assets.core.stage_records import HistoryItem, TestedProof
from r2e_assets.evidence import real_changes
from r2e_assets.languages import is_test
from r2e_assets.languages.python.definitions import definitions
from r2e_assets.languages.python.written_tests import check_tests
from verifier.paths import is_docs

_PROMPT = Prompt(__package__, "regression_test", attempts=3)
_PATH = "tests/test_r2e_regression.py"


class Regression(Record):
    tests: str


def python_source(item: HistoryItem) -> list[str]:
    return [path for path in item.paths if path.endswith(".py") and not is_test(path) and not is_docs(path)]


def with_written_test(context: Context[GradedOptions], item: HistoryItem) -> TestedProof:
    before, after = (context.tree(commit).texts(python_source(item)) for commit in (item.base, item.head))
    old = "\n".join(before.values())
    defined = {name.rpartition(".")[2] for path, text in after.items() for name in definitions(path, text)}
    invented = {name for name in defined if name not in old}
    # The new file guards against no regression, so the whole suite must.
    whole = replace(context, options=context.options.replace(p2p="full"))

    def accept(reply: Regression) -> TestedProof:
        check_tests(reply.tests, 1, 1)
        if used := invented.intersection(re.findall(r"\w+", reply.tests)):
            raise Skip("tests_need_the_fix", f"only this one fix has {min(used)}, so its absence shows no flaw")
        proof = real_changes.prove(whole, item, {_PATH: reply.tests.encode()})
        if not any(test.startswith(_PATH) for test in proof.tests.fail_to_pass):
            raise Skip("no_fail_to_pass", "the new test does not tell the fix from the flaw")
        return proof.replace(facts={"poc_synthesized": True})

    return ask(
        context,
        item,
        _PROMPT,
        Regression,
        accept,
        advisory=quoted(f"{item.title}\n\n{item.texts['advisory']}"),
        diff=quoted(context.mirror.diff(item.base, item.head)),
        source=quoted("\n".join(f"# {path}\n{text}" for path, text in after.items())),
        seconds=context.options.test_timeout_sec,
    )
