"""Which test of a file an id stands for."""

import pytest

from r2e_assets.evidence.change_files import declaring
from r2e_assets.languages.node.test_syntax import syntax_of

TEXT = b"""describe("sums", () => {
  when("a", () => { it("works", () => { first(); }); });
  when("a, b", () => { it("works", () => { second(); }); });
  when(1, () => { it("is twice", () => { third(); }); });
  when(2, () => { it("is twice", () => { fourth(); }); });
});
"""


@pytest.mark.parametrize(
    "titles, body",
    [("given a > works", b"{ first(); }"), ("given a, b > works", b"{ second(); }"), ("given 2 > is twice", None)],
)
def test_namesakes_are_told_apart_by_their_groups_or_not_at_all(titles, body):
    found = declaring(f"a.js::sums > {titles}", "a.js", syntax_of("a.js").tests_in(TEXT))
    assert (found and found.body.text) == body
