import pytest

from r2e_assets.core.errors import Skip
from r2e_assets.curation.chores import chore, chore_by_diff
from r2e_assets.curation.instruction import changelog_entry, compose, with_sections
from r2e_assets.curation.paths import classify
from tests.support.cases import cases
from verifier.patch import Patch


@cases("path_filter")
def test_case(case):
    assert classify(case["paths"]) == case["expected"]


@pytest.mark.parametrize(
    "paths, kind",
    [
        *(
            ([path], "keep")
            for path in ("com/example/App.java", "requirements.txt", "src/history.py", "src/changes/diff.py")
        ),
        *(([path], "test_only") for path in ("pkg/test_io.py", "ui/Button.spec.tsx", "spec/a.rb", "e2e/login.js")),
        (["guide/intro.mdx"], "docs_only"),
        (["tests/test_a.py", "CHANGELOG.md"], "tests_and_docs"),
    ],
)
def test_path_classes(paths, kind):
    assert classify(paths) == kind


@pytest.mark.parametrize(
    "title, reason",
    [
        ('Revert "Add a cache" (#5)', "revert"),
        ("revert: add a cache", "revert"),
        ("Revert to defaults when the file is empty", None),
        ("Release version 8.3.1 (#9)", "release"),
        ("chore(release): v1.2.0", "release"),
        ("Release the lock when a read fails", None),
        ("Merge stable into main (#3)", "branch_sync"),
        ("Merge branch '8.1.x'", "branch_sync"),
        ("Fix merge of defaults into options", None),
        ("Merge defaults into the main config", None),
        ("Bump actions/checkout from 3 to 4", "dependency_bump"),
        ("Update actions/setup-python action to v6.3.0", "dependency_bump"),
        ("Update the action to run on empty input", None),
        ("Bump the counter on each retry", None),
    ],
)
def test_chores_are_told_from_fixes_that_use_their_words(title, reason):
    assert chore(title) == reason


@pytest.mark.parametrize(
    "files, reason",
    [
        ({".github/workflows/test.yml": ("run: tox", "run: tox -p")}, "ci_only_diff"),
        ({".travis.yml": ("a: 1", "b: 2"), "tox.ini": ("x", "y"), "README.md": ("a", "b")}, "ci_only_diff"),
        ({"requirements/docs.txt": ("sphinx==7.1.0", "sphinx==8.2")}, "dependency_bump"),
        ({"package.json": ('"qs": "^6.1.0"', '"qs": "^6.2.0"'), "package-lock.json": ("a", "b")}, "dependency_bump"),
        ({"action.yml": (f"uses: a/b@{'a1' * 20}", f"uses: a/b@{'b2' * 20}")}, "dependency_bump"),
        ({"calc.py": ("RATE = 1.5", "RATE = 2.5")}, None),
        ({"settings.toml": ("retries = 3", "retries = 5")}, None),
        ({".github/workflows/test.yml": ("a", "b"), "calc.py": ("a - b", "a + b")}, None),
    ],
)
def test_chores_are_told_by_their_diffs(files, reason):
    diff = "".join(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n" for path, (old, new) in files.items())
    assert chore_by_diff(Patch(diff.encode())) == reason


@pytest.mark.parametrize(
    "body", ["", "<!-- Describe it. -->", "Fixed #12", "- [x] tests\n\nhttps://github.com/a/b/issues/1", "fix it"]
)
def test_a_short_title_with_nothing_else_is_too_thin(body):
    with pytest.raises(Skip, match="instruction_too_thin"):
        with_sections(compose("Fix it (#3)", {"commit_message": body}, []))


def test_the_fix_and_the_hidden_tests_are_not_quoted():
    body = (
        "Empty files crash.\nUse `data.get('main', {})` there.\n```\nreturn  data.get('main', {})\n```\n"
        "See test_empty_file."
    )
    said = compose(
        "Fix test_empty_file on all systems", {"pr_body": body}, ["data.get('main', {})"], ["test_empty_file"]
    )
    assert (said.text, said.source) == ("# Fix a test on all systems\n\nEmpty files crash.", "pr_body")


def test_a_changelog_entry_becomes_prose():
    added = [
        "Version 2.0",
        "-----------",
        "",
        "-   Fix a crash in :class:`~pkg.Loader` when the file",
        "    is empty. :issue:`12`",
    ]
    assert (
        compose("Fix", {"changelog": changelog_entry(added)}, []).text
        == "# Fix\n\n- Fix a crash in `pkg.Loader` when the file is empty."
    )
