"""Writes the problem statement of a seeded fault, from what running the code has shown."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from r2e_assets.clients.llm import NoAnswer
from r2e_assets.context import Context
from r2e_assets.context.asking import Prompt, ask, quoted
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction, Record
from r2e_assets.core.stage_records import SourceItem, Symptom, WrittenProof
from r2e_assets.core.templating import render
from r2e_assets.curation.demands import Demand, Demands
from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.curation.rewrite import MIN_WORDS
from r2e_assets.curation.sections import as_code, demands_section, split_sections, symptom_section
from r2e_assets.evidence.seeded.fault import Damage, Fault
from r2e_assets.languages import nodes

_CRASH = re.compile(r"(?!AssertionError)\w+(?:Error|Exception)\b|panic\b")
_PROMPT = Prompt(__package__, "reword", attempts=2)


class Report(Record):
    title: str
    body: str


def bug_report(
    fault: Fault, symptoms: Sequence[Symptom], demands: Sequence[Demand], public: Collection[str]
) -> Instruction:
    """It is written from the reproductions alone, so it says no more of the fault's place than they do."""
    called = (name for each in symptoms for name in _called(each.code, public)[-1 if symptoms[1:] else -2 :])
    crash = _CRASH.match(symptoms[0].now) if len(symptoms) == 1 else None
    names = [as_code(name) for name in dict.fromkeys(called)]
    prose = render(__package__, "bug_report.md", crash=crash and crash[0], names=names, count=len(symptoms))
    return _with_evidence(fault, prose, symptoms, demands)


def feature_request(
    fault: Fault, stubs: Sequence[str], examples: Sequence[Symptom], demands: Sequence[Demand]
) -> Instruction:
    """`stubs` are the functions to write, as PATH:NAME."""
    places = [dict(zip(("path", "name"), map(as_code, stub.rsplit(":", 1)), strict=True)) for stub in stubs]
    prose = render(__package__, "feature_request.md", stubs=places, count=len(examples))
    return _with_evidence(fault, prose, [each.replace(now="") for each in examples], demands)


def _with_evidence(fault: Fault, prose: str, symptoms: Sequence[Symptom], demands: Sequence[Demand]) -> Instruction:
    text = "\n\n".join([prose.strip(), *(symptom_section(each, fault.base.sizes) for each in symptoms)])
    unstated = demands_section([each for each in demands if not each.is_stated_in(text)], has_an_example=True)
    return Instruction(text=f"{text}\n\n{unstated}".strip(), source="reproduction")


def lost_demands(fault: Fault, damage: Damage) -> list[Demand]:
    """Returns the errors, texts and names that the failing tests require, and that the fault took out of the source."""
    gone = (fault.source[path][edit.start : edit.end] for path, edits in fault.edits.items() for edit in edits)
    if not re.search(rb"""["'`]|\b[A-Z]|def |func |fn |function """, b"\n".join(gone)):
        return []
    found = (test.as_hidden(damage.ids) for test in damage.tests)
    tests = [each._replace(file=replace(each.file, new_lines=nodes.rows(each.declared.node))) for each in found]
    left = b"\n".join(fault.broken.values()).decode()
    words, lost = set(re.findall(r"\w+", left)), "\n".join(file.added for file in fault.edited)
    demands = Demands(GradedCode(tests, ()), fault.edited, words.intersection).unstated_in("")
    return [each for each in demands if each.kind != "function" and _is_lost(each, left, lost)]


def reworded(context: Context[Any], item: SourceItem, proof: WrittenProof) -> Instruction:
    """With --llm, a model words the report. It sees only what the agent will, so it has nothing to give away."""
    original = proof.instruction
    if not context.plan.settings.llm:
        return original

    def accept(report: Report) -> Instruction:
        if len(report.body.split()) < MIN_WORDS or not report.title.strip() or re.search(r"(?m)^#|```", report.body):
            raise NoAnswer("model_invalid_reply", "it needs a title, and a body of prose without headings or code")
        prose = f"# {' '.join(report.title.split())}\n\n{report.body.strip()}"
        return Instruction(text=prose + split_sections(original.text)[1], source="model")

    try:
        return ask(context, item, _PROMPT, Report, accept, original=quoted(original.text))
    except Skip:
        return original


def _is_lost(demand: Demand, left: str, lost: str) -> bool:
    """Which of the known errors a case is to raise is lost with the line that raised it."""
    return (
        demand.is_stated_in(lost)
        if demand.kind == "error"
        else not demand.is_stated_in(left) and _shares_words(demand, lost)
    )


def _shares_words(demand: Demand, text: str) -> bool:
    return any(word in text for part in demand.parts for word in re.findall(r"\w{3,}", part) or [part])


def _called(code: str, known: Collection[str]) -> list[str]:
    return [name for name in dict.fromkeys(re.findall(r"(\w+)\(", code)) if name in known]
