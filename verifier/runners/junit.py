"""Any command that writes JUnit XML to `$R2E_REPORT`: one document, or several in a row."""

from __future__ import annotations

import re
from typing import Iterator
from xml.etree import ElementTree

from verifier.runners import Run

NAME = "junit"
HAS_CANARY = False  # the language is unknown, so no test can be written in it
CANARY_EXIT_CODES = ()

_OUTCOMES = {"failure": "failed", "error": "error", "skipped": "skipped"}


def prepare(run: Run) -> str:
    return str(run.config["command"])


def parse(report: bytes) -> Iterator[tuple[str, str]]:
    try:
        root = ElementTree.fromstring(b"<all>" + re.sub(rb"<\?xml[^>]{0,200}>", b"", report) + b"</all>")
    except ElementTree.ParseError:
        return
    for case in root.iter("testcase"):
        status = next((_OUTCOMES[child.tag] for child in case if child.tag in _OUTCOMES), "passed")
        if status == "passed" and case.get("status") in ("notrun", "disabled", "skipped"):
            status = "skipped"
        yield "::".join(filter(None, [case.get("classname"), case.get("name")])), status
