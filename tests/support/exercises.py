"""An exercise on the sample repository's package, as a model would write it."""

PROBLEM = (
    "Pages need addresses of a bounded length. Write `short_slug`, which takes a title and a width. It makes the"
    " title's slug as `textkit` does, keeps no more than that many characters, and drops a hyphen that is left at the"
    " end. A width below one raises ValueError."
)
SOLUTION = """import textkit


def short_slug(title, width):
    if width < 1:
        raise ValueError("no room for a slug")
    return textkit.slugify(title)[:width].rstrip("-")
"""
TESTS = """import pytest

from task_module import short_slug


def test_short_titles():
    assert short_slug("Hello, World", 20) == "hello-world"
    assert short_slug("", 3) == ""


def test_long_titles():
    assert short_slug("Hello, World", 6) == "hello"
    assert short_slug("Hello, World", 7) == "hello-w"


def test_no_room():
    with pytest.raises(ValueError):
        short_slug("a", 0)
"""
EXERCISE = {"title": "Slugs of a bounded length", "problem": PROBLEM, "solution": SOLUTION, "tests": TESTS}
