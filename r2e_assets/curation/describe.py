"""Writes the problem statement of a change from history."""

import math
import re
from collections.abc import Collection, Iterable
from functools import lru_cache, partial
from typing import Any

from r2e_assets.context import Context
from r2e_assets.core.records import Instruction
from r2e_assets.core.stage_records import HistoryItem, TestedProof
from r2e_assets.curation.chores import chore
from r2e_assets.curation.demands import Demands
from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.curation.instruction import MIN_TITLE_WORDS, changelog_entry, compose, with_sections
from r2e_assets.curation.interface import interface_section
from r2e_assets.curation.method import Method
from r2e_assets.curation.paths import classify
from r2e_assets.curation.sections import demands_section, symptom_section
from r2e_assets.curation.snapshots import check_no_snapshot
from r2e_assets.evidence.change_files import ChangeFiles
from r2e_assets.evidence.fail_to_pass import written_lines
from r2e_assets.evidence.real_changes import code_paths, inline_changes, test_paths
from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.git.patches import added_lines, is_changelog
from r2e_assets.languages import LANGUAGES
from r2e_assets.languages.syntax import Definition
from r2e_assets.languages.test_ids import TestIds
from verifier.patch import Patch

_MAX_MESSAGES = 20
_MIN_ISSUE_WORDS = 10
_WORDS_WITH_AN_EXAMPLE = 60  # prose of this length that has its own code is not thin
_TELLS_THE_SOLUTION = {"changelog": 1, "commit_message": 2, "pr_commits": 2}  # the more, the higher
_TEST_NAME = re.compile(r"test_\w|[tT]est[A-Z]|\w+Tests?$")


def describe_graded(context: Context[Any], item: HistoryItem, proof: TestedProof) -> Instruction:
    """Hides the method and the hidden tests' names. Adds the symptom, the interface and what the tests demand."""
    patch, code = Patch(context.mirror.diff(item.base, item.head)), code_paths(context, item)
    language, files = LANGUAGES[proof.language], ChangeFiles(context, item, proof.change)
    hidden = {path: text.decode(errors="replace") for path, text in proof.change.hidden.items()}
    new_tests = "\n".join(
        [
            *added_lines(patch, test_paths(context, item)),
            *inline_changes(context, item).added_lines,
            *written_lines(item, proof.change),
        ]
    )
    graded = _graded_code(files, proof, hidden, new_tests)
    names = test_names(language.test_ids, proof.tests.fail_to_pass, new_tests)
    called = set(re.findall(r"\w+(?=[(=:])|(?<=\.)\w+", "\n".join([*hidden.values(), graded.text])))
    is_shown = any(each.code for each in proof.symptoms)
    method = Method(files.edited, graded.text or new_tests, judges_wording=True, public=called, is_shown=is_shown)
    prose = describe(context, item, patch, code, names, method)
    before, after = (
        {path: _definitions(language.name, path, text) for path, text in tree.texts(code).items()}
        for tree in (files.base, files.head)
    )
    sections = [interface_section(before, after, graded)]
    symptoms = proof.symptoms if "```" not in prose.text or len(prose.text.split()) < _WORDS_WITH_AN_EXAMPLE else ()
    sections[:0] = [symptom_section(each, files.base.sizes) for each in symptoms]
    stated = "\n".join([prose.text, *sections])
    check_no_snapshot(graded.tests, hidden, files.base.texts(hidden), stated)
    demands = Demands(graded, files.edited, partial(context.mirror.words_in, item.base)).unstated_in(stated)
    least = math.inf if language.reproducing else MIN_TITLE_WORDS  # a title does not show the wrong behaviour
    return with_sections(
        prose,
        *sections,
        demands_section(demands, "```" in prose.text or any(each.code for each in symptoms)),
        least_title_words=least,
    )


def _graded_code(files: ChangeFiles, proof: TestedProof, new: dict[str, str], new_tests: str) -> GradedCode:
    """Where every test of a file must build, all the new ones count."""
    language, texts = LANGUAGES[proof.language], new | (proof.tests.inline or {})
    old = files.base.texts(texts)
    parsed = [
        TestFile.of(path, text.encode(), old.get(path, ""), language.test_syntax(path))
        for path, text in texts.items()
        if language.test_syntax and path.endswith(language.suffixes)
    ]
    tests = files.declared(proof.tests, proof.tests.fail_to_pass)
    is_read = {each for test in tests for each in test.ids}.issuperset(proof.tests.fail_to_pass)
    if language.checks_names_first:
        graded = {test.declared.node for test in tests}
        others = ((file, test) for file in parsed for test in file.tests if test.node not in graded)
        tests += [HiddenTest(file, test, []) for file, test in others if file.is_new(test.node)]
    examples = "\n".join(re.findall(r"(?m)^\s*//[/!].*", new_tests))
    return GradedCode(tests, parsed, unread="" if is_read else examples if tests else new_tests)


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
    secret_names: Collection[str],
    method: Method,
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
    best_first = dict(sorted(texts.items(), key=lambda pair: _TELLS_THE_SOLUTION.get(pair[0], 0)))
    return compose(title, best_first, new, secret_names, method)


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
