"""The sections that follow an instruction's prose, and that come from the tests: the symptom, and their demands."""

import posixpath
import re
from collections.abc import Collection, Sequence

from r2e_assets.core.errors import Skip
from r2e_assets.core.stage_records import Symptom
from r2e_assets.curation.demands import Demand
from r2e_assets.curation.snapshots import UNFAIR

_HEADING = re.compile(r"(?:\A|\n\n)## (?:Reproduction|What goes wrong|Interface|What the tests expect)\n")
_MOST_DEMANDS, _MOST_DEMANDED_CHARS = 12, 1500
_WORDING = {
    "error": "The error or warning {}.",
    "text": "The text {}.",
    "name": "The name {}.",
    "function": "The function {}, whose behaviour changes too.",
}


def split_sections(text: str) -> tuple[str, str]:
    """Returns an instruction's prose, and the sections after it."""
    at = found.start() if (found := _HEADING.search(text)) else len(text)
    return text[:at], text[at:]


def symptom_section(symptom: Symptom, existing: Collection[str]) -> str:
    if not symptom.code:
        return f"## What goes wrong\n\n{_fenced(symptom.now)}"
    place = "Add this to the end of" if symptom.path in existing else "Save this as"
    parts = [
        f"## Reproduction\n\n{place} {as_code(symptom.path)}. It fails now, and should pass. The hidden tests use other"
        " inputs.",
        _fenced(symptom.code, posixpath.splitext(symptom.path)[1].lstrip(".")),
    ]
    return "\n\n".join([*parts, *(["It now fails with:", _fenced(symptom.now)] if symptom.now else [])])


def demands_section(demands: Sequence[Demand], has_an_example: bool = False) -> str:
    """Raises Skip if they are too many to state. To state a whole result would be to give a hidden test's answer."""
    if not has_an_example and any(each.kind == "result" for each in demands):
        raise Skip(UNFAIR, "the tests compare with a drawing, and no example shows its layout")
    demands = [each for each in demands if each.kind != "result"]
    distinct = dict.fromkeys(
        (each.kind, each.text)
        for each in demands
        if each.kind != "text" or not any(each.text in other.text != each.text for other in demands)
    )
    if len(distinct) > _MOST_DEMANDS or sum(len(text) for _, text in distinct) > _MOST_DEMANDED_CHARS:
        raise Skip(UNFAIR, f"the tests demand {len(distinct)} errors, texts and names that nothing states")
    lines = [f"- {_WORDING[kind].format(as_code(' '.join(text.splitlines())))}" for kind, text in distinct]
    lead = "## What the tests expect\n\nThey rely on these exactly. In a text, braces and `…` stand for what varies.\n"
    return "\n".join([lead, *lines]) if lines else ""


def as_code(text: str) -> str:
    ticks = "`" * (_longest_run(text) + 1)
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
