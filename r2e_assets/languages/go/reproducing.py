"""A reproduction for `go test`."""

import posixpath
import re

from r2e_assets.languages.reproducing import NAME, Reproducing
from verifier.runners import json_lines

_FAILURE = re.compile(
    r"(?m)^ +\w+_test\.go:\d+: (?![a-z]{14} starts )(.*(?:\n {8}.*)*)|^(panic: .*)|\.go:\d+:\d+: (.*)"
)


def _failures(log: str) -> list[str]:
    output = "".join(str(event.get("Output", "")) for event in json_lines(log.encode()))
    return ["".join(found) for found in _FAILURE.findall(output)]


REPRODUCING = Reproducing(
    path=lambda path: posixpath.join(posixpath.dirname(path), f"{NAME}_test.go"),
    test_name="TestReproduction{number}",
    failures=_failures,
    sets_up=r"package ",
    shares_scope=True,
)
