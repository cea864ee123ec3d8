"""What is left of a description once the method and people's names are gone."""

import random

import pytest

from r2e_assets.curation.instruction import compose
from r2e_assets.curation.method import Method
from r2e_assets.curation.prose import by_sentence
from r2e_assets.evidence.variants import Edited

OLD = b"""def _replace_at(items, at):
    if at > 0:
        return re.sub(r"0+", "", items)


def parse(text):
    return text
"""
NEW = b"""def _replace_at(items, at):
    if at >= 0:
        return re.sub(r"0+(?!\\d)", "", items)


def parse(text, keep_zeros=False):
    stripped_text = text.strip()
    return stripped_text
"""
SYMPTOM = "A number such as 100 loses its zeros."


def said(body, title="Keep the zeros of a number", judges_wording=True):
    method = Method([Edited("calc.py", OLD, NEW)], "assert parse('1', keep_zeros=True)", judges_wording)
    return compose(title, {"commit_message": body}, NEW.decode().splitlines(), (), method).text


@pytest.mark.parametrize(
    "sentence",
    [
        "Add a `(?!\\d)` negative lookahead.",
        "`_replace_at`'s guard misses the first item.",
        "Extend the guard to AoT.",
        "The result goes through stripped_text.",
        "The old `at > 0` was off by one.",
        "The fix is to look one character further.",
        "Use a stricter pattern.",
        "Parsing to use str.strip().",
        "Treating zero upfront keeps the branches alike.",
        "Internally this goes through one more step.",
        "Do not set parser.zeros to None.",
        "Parsing should call str.strip instead of slicing.",
        "Also add a regression test.",
        "Reported by Ada van Example.",
        "Thanks to @someone for the report!",
    ],
)
def test_a_sentence_on_the_method_or_a_person_goes_and_the_symptom_stays(sentence):
    for body in (f"{SYMPTOM} {sentence}", f"{sentence} {SYMPTOM}", f"{SYMPTOM} {sentence}".replace(" ", "\n")):
        assert " ".join(said(body).split()) == f"# Keep the zeros of a number {SYMPTOM}"


@pytest.mark.parametrize(
    "sentence",
    [
        "With `keep_zeros=True`, `parse` should leave them, e.g. in 1.50.",
        "The size reported by Windows is wrong.",
        "A function with @property fails (in strict mode, at least).",
        "Users of the CLI see a `ValueError`.",
    ],
)
def test_a_sentence_on_behaviour_stays_with_its_line_breaks(sentence):
    assert said(f"{SYMPTOM}\n{sentence}").endswith(f"\n\n{SYMPTOM}\n{sentence}")


@pytest.mark.parametrize(
    "sentence, left",
    [
        ("Long tables lose a row because `_replace_at` skips it.", "Long tables lose a row."),
        ("`_replace_at` skips it, so long tables lose a row.", "Long tables lose a row."),
        ("A key can run code (CWE-94, GHSA-aaaa-bbbb-cccc, reported by Ada Example).", "A key can run code (CWE-94)."),
        ("Long tables lose a row (found by @someone).", "Long tables lose a row."),
        ("Long tables lose a row, as reported by Ada Example.", "Long tables lose a row."),
    ],
)
def test_what_is_left_of_a_sentence_is_whole(sentence, left):
    assert said(sentence).endswith(f"\n\n{left}")


def test_a_commit_s_paragraph_ends_where_it_turns_to_the_inner_workings():
    body = f"{SYMPTOM} Now `strip` runs first. That leaves less to scan.\n\nDecimals are fine."
    method = Method([Edited("calc.py", OLD + b"strip", NEW + b"strip")], "", judges_wording=True)
    assert compose("", {"commit_message": body}, [], (), method).text == f"{SYMPTOM}\n\nDecimals are fine."
    assert "That leaves" in compose("", {"linked_issue": body}, [], (), method).text


def test_beside_a_reproduction_a_commit_gives_only_its_opening_and_no_orders():
    example = "\n\n    parse('100')\n\n```\n100\n\n1\n```"
    rest = "\n\nTrack seen digits while scanning."
    method = Method([Edited("calc.py", OLD, NEW)], "", judges_wording=True, is_shown=True)
    for body, left in [
        (SYMPTOM + example + rest, SYMPTOM + example),
        (f"{SYMPTOM} Match the last digit only. That is quicker.", SYMPTOM),
        (kept := f"{SYMPTOM} With a sign it keeps them. Raise an error for 0.", kept),
    ]:
        assert compose("", {"commit_message": body}, [], (), method).text.strip() == left
    assert "Track" in said(SYMPTOM + rest)


def test_a_long_line_that_quotes_the_fix_loses_only_that_sentence():
    body = f"{SYMPTOM} It now does stripped_text = text.strip() first. Decimals are fine."
    assert said(body).endswith(f"\n\n{SYMPTOM} Decimals are fine.")


def test_a_title_loses_its_method_unless_the_diff_is_graded():
    title = "Keep a number's zeros by looking ahead"
    assert said("", title) == "# Keep a number's zeros"
    assert said("", title, judges_wording=False) == f"# {title}"


def test_text_whose_sentences_all_stay_is_unchanged():
    rng = random.Random(3)
    pieces = ["Word", "word.", " ", "\n", "\n\n", "- ", "    ", "`a. B`", "(", ")", "\n```\n", "# ", "1. ", "e.g. "]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(14)))
        assert by_sentence(text, list, lambda code: True).rstrip("\n") == text.rstrip("\n")
