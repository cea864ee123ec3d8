"""Refuses a task whose tests compare with a long text that is full of details which nothing states."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from r2e_assets.core.errors import Skip
from r2e_assets.evidence.test_files import HiddenTest
from r2e_assets.languages import is_code, nodes
from r2e_assets.languages.pins import pins_of, whole_value
from r2e_assets.languages.syntax import field_of, text_of
from r2e_assets.languages.test_syntax import descendants

UNFAIR = "unfair_tests"
_SNAPSHOT_CHARS = 1500
_MOST_DETAILS = 20
_TOKEN = re.compile(r"\\x1b\[[\d;]*\w|\\.|\w+|[^\w\s]")
_IS_EXPECTED = re.compile(r"(?i)expect|snap|golden|render|want|output|result|\.(ambr|out)$")


def check_no_snapshot(
    tests: Sequence[HiddenTest], new: Mapping[str, str], old: Mapping[str, str], instruction: str
) -> None:
    """`new` and `old` hold the hidden files, as the task has them and as its base does."""
    for path, text in _snapshots(tests, new):
        inputs = "\n".join(text_of(test.declared.node) for test in tests).replace(text, "")
        data = "\n".join(each for name, each in new.items() if not is_code(name) and not _IS_EXPECTED.search(name))
        given = set(_TOKEN.findall(f"{instruction}\n{inputs}\n{data}"))
        # What the base's version of the file has as often is old behaviour, which the agent can see.
        grown = Counter(_TOKEN.findall(new[path])) - Counter(_TOKEN.findall(old.get(path, "")))
        details = sum(count for token, count in (Counter(_TOKEN.findall(text)) & grown).items() if token not in given)
        if details > _MOST_DETAILS:
            raise Skip(UNFAIR, f"{path} has a snapshot of {len(text)} characters, with {details} unstated details")


def _snapshots(tests: Sequence[HiddenTest], files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    found = [(path, text) for path, text in files.items() if not is_code(path) and _IS_EXPECTED.search(path)]
    for test in tests:
        slots = (slot for pin in pins_of(test.declared, test.syntax) for slot in pin.slots if slot.kind == "text")
        found += [(test.file.path, text_of(value)) for value in {whole_value(slot.node) for slot in slots}]
        used = {text_of(each) for each in descendants(test.declared.node) if each.type == "identifier"}
        for path, text in files.items() if (names := set(filter(_IS_EXPECTED.search, used))) else ():
            if path.rpartition(".")[2] == test.file.path.rpartition(".")[2]:
                top = (
                    each
                    for item in test.syntax.parse(text.encode()).named_children
                    for each in (item, *item.named_children)
                )
                named = (
                    each
                    for each in top
                    if each.type in nodes.ASSIGNMENTS and text_of(field_of(each, "left", "name")) in names
                )
                found += [(path, text_of(each)) for each in named]
        calls = (each for each in descendants(test.declared.node) if each.type in nodes.CALLS)
        found += [
            (test.file.path, text_of(nodes.arguments(each)[0]))
            for each in calls
            if nodes.callee(each).endswith("Snapshot") and nodes.arguments(each)
        ]
    return ((path, text) for path, text in found if len(text) >= _SNAPSHOT_CHARS and path in files)
