"""Writes the problem statement of a change from history."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from r2e_assets.context import Context
from r2e_assets.core.records import Instruction
from r2e_assets.core.stage_records import HistoryItem, TestedProof
from r2e_assets.curation.chores import chore
from r2e_assets.curation.instruction import changelog_entry, compose
from r2e_assets.curation.interface import interface_section
from r2e_assets.curation.paths import classify, is_changelog
from r2e_assets.evidence.fail_to_pass import written_lines
from r2e_assets.evidence.real_changes import code_paths, inline_changes, test_paths
from r2e_assets.languages import LANGUAGES
from r2e_assets.languages.syntax import Definition
from r2e_assets.languages.test_ids import TestIds
from verifier.patch import Patch

_MAX_MESSAGES = 20
_MIN_ISSUE_WORDS = 10
_TEST_NAME = re.compile(r"test_\w|[tT]est[A-Z]|\w+Tests?$")


def describe_graded(context: Context[Any], item: HistoryItem, proof: TestedProof) -> Instruction:
    """Adds an Interface section, and hides the names of the hidden tests."""
    patch, code = Patch(context.mirror.diff(item.base, item.head)), code_paths(context, item)
    language = LANGUAGES[proof.language]
    before, after = (
        {path: _definitions(language.name, path, text) for path, text in context.tree(commit).texts(code).items()}
        for commit in (item.base, item.head)
    )
    new_tests = "\n".join(
        [
            *added_lines(patch, test_paths(context, item)),
            *inline_changes(context, item).added_lines,
            *written_lines(item, proof.change),
        ]
    )
    names = test_names(language.test_ids, proof.tests.fail_to_pass, new_tests)
    return describe(context, item, patch, code, names, interface_section(before, after, new_tests))


@lru_cache(maxsize=64)  # one change's result is often the next one's base
def _definitions(language: str, path: str, text: str) -> dict[str, Definition]:
    return LANGUAGES[language].definitions(path, text)


def test_names(ids: TestIds, graded: Iterable[str], new_tests: str) -> set[str]:
    """Returns the words in the graded tests' ids, and the names in the new test code, that are names of tests."""
    words = {word for test in graded for word in re.findall(r"\w+", ids.function(test))}
    words.update(re.findall(rf"(?:{ids.declaration}) (\w+)", new_tests))
    return set(filter(_TEST_NAME.match, words))


def describe(
    context: Context[Any],
    item: HistoryItem,
    patch: Patch,
    secret_paths: Collection[str],
    secret_names: Collection[str] = (),
    interface: str = "",
) -> Instruction:
    """Puts the best texts together. No line that the change adds to `secret_paths` is quoted."""
    texts = {**item.texts, "commit_message": item.body}
    title = item.title
    if "linked_issue" in texts:  # it tells the problem, where the rest tell the solution
        title, _, body = texts["linked_issue"].partition("\n")
        texts = {"linked_issue": body} if len(body.split()) >= _MIN_ISSUE_WORDS else {**texts, "linked_issue": body}
    elif item.is_merge or "pr_commits" in item.facts:
        texts["pr_commits"] = _messages_about_code(context, item)
    changelogs = [path for path in item.paths if is_changelog(path) and path not in secret_paths]
    texts["changelog"] = changelog_entry(added_lines(patch, changelogs))
    known = "\n".join(context.tree(item.base).texts(secret_paths).values())
    old = set(map(str.strip, known.split("\n")))
    new = [line for line in added_lines(patch, secret_paths) if line.strip() not in old]
    return compose(title, texts, new, secret_names, interface)


def _messages_about_code(context: Context[Any], item: HistoryItem) -> str:
    """Joins the messages of a PR's commits. One to docs or tests alone is about tidying the PR, not the problem."""
    commits = context.mirror.log("--no-merges", f"-{_MAX_MESSAGES}", f"{item.base}..{item.head}")
    changed = context.mirror.changed_files([(commit.parent, commit.id) for commit in commits])
    messages = [
        f"{commit.title}\n\n{commit.body}"
        for commit, files in zip(commits, changed, strict=True)
        if classify(file.path for file in files) == "keep" and not chore(commit.title)
    ]
    return "\n\n".join(reversed(messages))


def added_lines(patch: Patch, wanted: Collection[str]) -> list[str]:
    files = (file for file in patch.files if file.path.decode() in wanted)
    return [line[1:].decode(errors="replace") for file in files for line in file.changed if line[:1] == b"+"]
