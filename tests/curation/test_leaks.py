import random
import subprocess
import sys

import pytest

from r2e_assets.curation.leaks import strip_leaks
from tests.support.cases import cases

PROBLEM = "Loading an empty config raises KeyError."


@cases("leak_strip")
def test_case(case):
    stripped = strip_leaks(case["title"], case["body"])
    text = f"{stripped.title}\n\n{stripped.body}"
    assert [each for each in case["must_remove"] if each in text] == []
    assert [each for each in case["must_keep"] if each not in text] == []


@pytest.mark.parametrize(
    "pointer",
    [
        "Fixes #1 and #2",
        "Close #12.",
        "Closes: acme/widget#12",
        "Fixes #123456",
        "This fixes #12.",
        "Follow-up to #12",
        "(cherry picked from commit 9f2c41d7be03a5586c1e7d40b2a9f3e81c65d0aa)",
        "See `9f2c41d`.",
        "Refs :issue:`12`, {pr}`13`",
        "https://patch-diff.githubusercontent.com/raw/acme/widget/pull/12.diff",
        "See https://git.corp.test/acme/widget/-/merge_requests/12",
        "Reported-by: A Dev <dev@corp.test>\nTested-by: B\nChange-Id: I0123456789abcdef",
        "Closes [#12][1]\n\n[1]: https://github.com/acme/widget/issues/12",
        "```diff\n-old\n+new\n```",
        "<!--\nseveral\nlines\n-->",
        "## Related issues\n\n- Fixes #12\n- #13",
        "---\nCo-authored-by: bot[bot] <1+bot[bot]@users.noreply.corp.test>",
    ],
)
def test_a_pointer_leaves_no_debris(pointer):
    assert strip_leaks("", f"{PROBLEM}\n\n{pointer}").body == PROBLEM


@pytest.mark.parametrize(
    "before, after",
    [
        ("Was dropped by mistake in 97b300c.", "Was dropped by mistake."),
        ("This fixes #12 by checking first.", "This fixes the issue by checking first."),
        ("A regression caused by #12, on Linux.", "A regression caused by an earlier change, on Linux."),
        ("Check first (see #12), then load.", "Check first, then load."),
        ("Read [my notes][n] first.\n\n[n]: https://github.com/a/b/pull/1", "Read my notes first."),
        ("Ask dev@corp.test for it.", "Ask  for it."),
    ],
)
def test_the_sentence_around_a_pointer_is_mended(before, after):
    assert strip_leaks("", before).body == after


@pytest.mark.parametrize(
    "title",
    [
        "#12 Handle an empty config",
        "Fix #12: Handle an empty config",
        "[GH-12] Handle an empty config",
        "Handle an empty config, fixes #12",
    ],
)
def test_a_title_loses_its_references(title):
    assert strip_leaks(title, "").title == "Handle an empty config"


@pytest.mark.parametrize(
    "text",
    [
        "A commit on a table of 10000000 rows is slow.",
        "Keys of type ed25519 fail above 1e10000, and the effaced one too.",
        "Use colour #333 in C#, as step #2 says; &#39; is escaped.",
        "See https://docs.python.org/3/library/os.html#os.stat for the fields.",
        "Run this:\n\n    fix #12\n    print(1)",
        "Write `<!--` to open a comment.\nThis line stays.",
        "Install lodash@4.17.21 or clone git@corp.test:a/b.",
        "- first\n- second\n\n---\n\nThe end.",
    ],
)
def test_ordinary_text_stays_whole(text):
    assert strip_leaks("", text).body == text


def test_no_mix_of_pieces_keeps_a_pointer_or_loses_the_problem():
    rng = random.Random(5)
    pointers = [
        "#4101",
        "GH-4101",
        "a/b#4101",
        "https://github.com/a/b/pull/4101",
        "[#4101](https://github.com/a/b/issues/4101)",
    ]
    pieces = [
        *pointers,
        "Closes",
        "see",
        "and",
        ",",
        ".",
        "(",
        ")",
        "\n",
        "\r\n\r\n",
        "- ",
        "**",
        "in",
        "`x`",
        "words",
        "a\x01",
        "a\x02",
    ]
    for _ in range(2000):
        body = strip_leaks(
            "", f"{PROBLEM}\n\n" + " ".join(rng.choices(pieces, k=rng.randrange(12))).replace("\n ", "\n")
        ).body
        assert body.startswith(PROBLEM)
        assert not [each for each in ("4101", "\x01", "\x02", "\r") if each in body], body


def test_hostile_text_does_not_stall_the_strip():
    """Text that makes a pattern backtrack would take hours, not seconds."""
    pieces = [
        "[",
        "`",
        "#1 ",
        "<a ",
        "a/",
        "a.",
        "a@",
        "http://",
        "(#1",
        "<!--",
        "- ",
        "see ",
        "#1, see ",
        " ",
        "*",
        "[a](",
        "issue ",
    ]
    code = (
        f"from r2e_assets.curation.leaks import strip_leaks\nfor p in {pieces}: strip_leaks(p * 999, "
        "'#1 ' + p * 999_999)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
