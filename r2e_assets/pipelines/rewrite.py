"""With --llm: a thin or revealing problem statement is written again, as a report of symptoms."""

import re
from collections.abc import Callable
from typing import Any

from r2e_assets.clients.llm import NoAnswer
from r2e_assets.curation.paths import is_changelog
from r2e_assets.errors import Skip
from r2e_assets.models import Instruction, Item, Record
from r2e_assets.pipelines import changes
from r2e_assets.pipelines.asking import ask, quoted
from r2e_assets.pipelines.base import Context
from verifier.patch import Patch
from verifier.paths import is_docs, is_test

MIN_WORDS = 20
INTERFACE = "\n\n## Interface\n"
_GIVEAWAYS = ("fix", "diff", "test_name")
_NAME = re.compile(r"\b(?:[A-Za-z_]\w*_\w+|[A-Za-z][a-z]+[A-Z]\w+)")  # one that prose would not hold by chance

Instruct = Callable[[Context[Any], Item], Instruction]


class Issue(Record):
    changed_line: str
    title: str
    body: str


def rewriting(instruct: Instruct) -> Instruct:
    def step(context: Context[Any], item: Item) -> Instruction:
        if not context.plan.settings.llm:
            return instruct(context, item)
        try:
            original = instruct(context, item)
        except Skip:
            return _rewritten(instruct, context, item, item.title)
        prose = original.text.partition(INTERFACE)[0]
        if len(prose.split()) >= MIN_WORDS and not _giveaways(context, item, original):
            return original
        try:
            return _rewritten(instruct, context, item, prose)
        except Skip:
            return original

    return step


def check_no_giveaway(instruction: Instruction) -> None:
    if any(instruction.stripped.get(kind) for kind in _GIVEAWAYS):
        raise Skip("model_text_leaks", "it quotes a line of the solution, or names a hidden test")


def _rewritten(instruct: Instruct, context: Context[Any], item: Item, said: str) -> Instruction:
    diff = context.mirror.diff(item.base, item.head)
    changed = {line[1:].decode(errors="replace").strip() for line in Patch(diff).changed} - {""}
    known = _stems(said) | _stems("\n".join(changed))
    # A changelog tells the solution. Where the diff is graded its lines must stay secret, and so stay listed.
    files = tuple(file for file in item.files if not (item.evidence and is_changelog(file.path)))

    def accept(issue: Issue) -> Instruction:
        words = issue.body.split()
        if not changed & {issue.changed_line.strip(), issue.changed_line.strip().lstrip("+-").strip()}:
            raise NoAnswer("model_invalid_reply", "changed_line is not a line that the change adds or removes")
        if len(words) < MIN_WORDS or len(set(words)) < len(words) / 3 or len(_stems(issue.body) & known) < 3:
            raise NoAnswer("model_invalid_reply", "the body is too short, repeats itself or is not about the change")
        # It takes the way that a real issue takes, through every filter for leaks.
        text = f"{' '.join(issue.title.split())}\n{issue.body}"
        written = instruct(context, item.but(texts={"linked_issue": text}, files=files))
        check_no_giveaway(written)
        if names := _giveaways(context, item, written):
            raise Skip("model_text_leaks", f"only the solution has {', '.join(names)}")
        return written.but(source="model")

    return ask(context, item, "rewrite", Issue, accept, 2, said=quoted(said), diff=quoted(diff))


def _giveaways(context: Context[Any], item: Item, instruction: Instruction) -> list[str]:
    """Signs that a text tells the solution: what was stripped, and names that the fix invents and no test needs."""
    prose, _, interface = instruction.text.partition(INTERFACE)
    code = [path for path in item.paths if not is_test(path) and not is_docs(path)]
    patch = Patch(context.mirror.diff(item.base, item.head))
    needed = changes.added_lines(patch, set(item.paths) - set(code))
    old = "\n".join([*context.tree(item.base).texts(code).values(), *needed, interface])
    invented = set(_NAME.findall("\n".join(changes.added_lines(patch, code)))) - set(_NAME.findall(old))
    return [*filter(instruction.stripped.get, _GIVEAWAYS), *sorted(invented.intersection(_NAME.findall(prose)))]


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}
