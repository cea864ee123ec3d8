"""With --llm: a thin or revealing problem statement is written again, as a report of symptoms."""

import re
from collections.abc import Callable
from typing import Any

from r2e_assets.clients.llm import NoAnswer
from r2e_assets.context import Context
from r2e_assets.context.asking import Prompt, ask, quoted
from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction, Record
from r2e_assets.core.stage_records import HistoryItem, Proof, TestedProof
from r2e_assets.curation.sections import split_sections
from r2e_assets.git.patches import added_lines, is_changelog
from r2e_assets.languages import is_test
from verifier.patch import Patch
from verifier.paths import is_docs

MIN_WORDS = 20
_GIVEAWAYS = ("fix", "diff", "test_name")
_NAME = re.compile(r"\b(?:[A-Za-z_]\w*_\w+|[A-Za-z][a-z]+[A-Z]\w+)")  # one that prose would not hold by chance

_PROMPT = Prompt(__package__, "rewrite", attempts=2)

type Instruct[ProofT: Proof] = Callable[[Context[Any], HistoryItem, ProofT], Instruction]


class Issue(Record):
    changed_line: str
    title: str
    body: str


def rewriting[ProofT: Proof](instruct: Instruct[ProofT]) -> Instruct[ProofT]:
    """Wraps a pipeline's `instruct`, so that the model rewrites what is thin or revealing."""

    def step(context: Context[Any], item: HistoryItem, proof: ProofT) -> Instruction:
        if not context.plan.settings.llm:
            return instruct(context, item, proof)
        try:
            original = instruct(context, item, proof)
        except Skip:
            return _rewritten(instruct, context, item, proof, item.title)
        prose = split_sections(original.text)[0]
        if len(prose.split()) >= MIN_WORDS and not _giveaways(context, item, original):
            return original
        try:
            return _rewritten(instruct, context, item, proof, prose)
        except Skip:
            return original

    return step


def check_no_giveaway(instruction: Instruction) -> None:
    if any(instruction.stripped.get(kind) for kind in _GIVEAWAYS):
        raise Skip("model_text_leaks", "it quotes a line of the solution, or names a hidden test")


def _rewritten[ProofT: Proof](
    instruct: Instruct[ProofT], context: Context[Any], item: HistoryItem, proof: ProofT, original: str
) -> Instruction:
    diff = context.mirror.diff(item.base, item.head)
    changed = {line[1:].decode(errors="replace").strip() for line in Patch(diff).changed} - {""}
    known = _stems(original) | _stems("\n".join(changed))
    # A changelog tells the solution. Where the diff is graded its lines must stay secret, and so stay listed.
    files = tuple(file for file in item.files if not (isinstance(proof, TestedProof) and is_changelog(file.path)))

    def accept(issue: Issue) -> Instruction:
        words = issue.body.split()
        if not changed & {issue.changed_line.strip(), issue.changed_line.strip().lstrip("+-").strip()}:
            raise NoAnswer("model_invalid_reply", "changed_line is not a line that the change adds or removes")
        if len(words) < MIN_WORDS or len(set(words)) < len(words) / 3 or len(_stems(issue.body) & known) < 3:
            raise NoAnswer("model_invalid_reply", "the body is too short, repeats itself or is not about the change")
        # It takes the way that a real issue takes, through every filter for leaks.
        text = f"{' '.join(issue.title.split())}\n{issue.body}"
        written = instruct(context, item.replace(texts={"linked_issue": text}, files=files), proof)
        check_no_giveaway(written)
        if names := _giveaways(context, item, written):
            raise Skip("model_text_leaks", f"only the solution has {', '.join(names)}")
        return written.replace(source="model")

    return ask(context, item, _PROMPT, Issue, accept, original=quoted(original), diff=quoted(diff))


def _giveaways(context: Context[Any], item: HistoryItem, instruction: Instruction) -> list[str]:
    """Returns the signs that a text tells the solution: what was stripped, and names that only the fix has."""
    prose, interface = split_sections(instruction.text)
    code = [path for path in item.paths if not is_test(path) and not is_docs(path)]
    patch = Patch(context.mirror.diff(item.base, item.head))
    needed = added_lines(patch, set(item.paths) - set(code))
    old = "\n".join([*context.tree(item.base).texts(code).values(), *needed, interface])
    invented = set(_NAME.findall("\n".join(added_lines(patch, code)))) - set(_NAME.findall(old))
    return [*filter(instruction.stripped.get, _GIVEAWAYS), *sorted(invented.intersection(_NAME.findall(prose)))]


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}
