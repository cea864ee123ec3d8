"""The list of pull requests is whole, or the run fails."""

import time

import graphql
import pytest

from r2e_assets.clients.github import QUERY
from r2e_assets.core.errors import Fault, UserError
from tests.support.datasets import code
from tests.support.forges import HTML, github_schema, mined

DAY = 86400
SPENT = {"x-ratelimit-remaining": "0"}
PARTIAL = {
    "data": {"repository": {"id": "here", "pullRequests": {"nodes": [None], "pageInfo": {"hasNextPage": False}}}}
}


def buried(forge, others):
    """A rebase merge, which git alone cannot find, under that many newer pull requests."""
    forge.branch("fix", code("a"), code("b"))
    pull = forge.merge(1, "fix", "rebase")
    forge.pad(others, forge.repo.clock + 1)
    return pull


def pages(forge):
    return [call for call in forge.calls if "/merge_requests/" not in call.path]


def test_the_query_is_valid_against_the_published_schema():
    assert graphql.validate(github_schema(), graphql.parse(QUERY)) == []
    assert graphql.validate(github_schema(), graphql.parse(QUERY.replace("mergeCommit", "mergedCommit")))


def test_a_hundred_prs_take_at_most_two_requests_and_a_rerun_takes_one(forge):
    pull = buried(forge, 249)
    assert list(mined(forge.source)[0]) == [1] and len(pages(forge)) <= 5
    forge.calls.clear()
    assert list(mined(forge.source)[0]) == [1] and len(forge.calls) == 1
    forge.calls.clear()
    pull.body, pull.updated = "Edited since.", pull.updated + DAY
    assert mined(forge.source)[0][1].texts == {"pr_body": "Edited since."} and len(pages(forge)) == 1


def test_a_small_limit_reads_only_the_newest_and_a_larger_one_goes_on(forge):
    buried(forge, 0)
    forge.pad(250, forge.repo.clock + DAY, step=3600)
    forge.repo.clock += 20 * DAY
    forge.branch("new", code("c"))
    forge.merge(2, "new", "squash")
    assert list(mined(forge.source, limit=1)[0]) == [2] and len(pages(forge)) == 1
    assert list(mined(forge.source, limit=2)[0]) == [2, 1] and len(pages(forge)) == 5


def test_many_prs_updated_in_one_instant_are_all_read(forge):
    pull = buried(forge, 0)
    pull.updated += 0.0004
    forge.pad(230, pull.updated, step=0)
    assert list(mined(forge.source)[0]) == [1]


def test_a_pr_that_is_updated_while_we_page_is_not_lost(forge):
    pull = buried(forge, 150)
    forge.faults[2] = lambda: setattr(pull, "updated", pull.updated + DAY)
    assert list(mined(forge.source)[0]) == [1]


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        ((429, {}, {"retry-after": 7}), 7),
        ((403, {"message": "You have exceeded a secondary rate limit."}), 60),
        ((200, {"errors": [{"type": "RATE_LIMITED"}]}, {**SPENT, "x-ratelimit-reset": 1}), 1),
        ((502, b"Bad Gateway"), None),
        ((500, {}), None),
        ((200, PARTIAL), None),
        ((200, {**PARTIAL, "errors": [{"message": "Something went wrong"}]}), None),
        (HTML, None),
    ],
)
def test_github_trouble_on_page_two_is_waited_out(github, waits, fault, wait):
    buried(github, 110)
    github.faults[2] = fault
    assert list(mined(github.source)[0]) == [1]
    assert len(waits) == 1 and wait in (None, waits[0])


@pytest.mark.parametrize("fault", [(429, {}, {"retry-after": 0}), (503, b""), (200, {"message": "?"}), HTML])
def test_gitlab_trouble_is_waited_out(gitlab, fault):
    pull = buried(gitlab, 110)
    gitlab.faults = {2: fault, 5: fault}
    assert mined(gitlab.source)[0][1].base == pull.before


def test_a_query_that_times_out_is_asked_again_in_smaller_pages(github):
    buried(github, 60)
    github.faults[1] = (504, b"")
    assert list(mined(github.source)[0]) == [1]
    assert [call.json["variables"]["size"] for call in github.calls[:3]] == [100, 50, 50]


def test_lasting_trouble_fails_the_run_and_the_next_goes_on_from_there(forge):
    buried(forge, 350)
    forge.faults = dict.fromkeys(range(4, 20), HTML)
    with pytest.raises(Fault, match="not JSON; run this again"):
        mined(forge.source)
    forge.faults, forge.calls = {}, []
    assert list(mined(forge.source)[0]) == [1] and len(pages(forge)) == 3


def test_a_failure_between_new_and_known_prs_leaves_no_gap(forge):
    forge.pad(5, forge.repo.clock)
    mined(forge.source)
    buried(forge, 150)
    forge.faults = dict.fromkeys(range(len(forge.calls) + 3, 20), HTML)
    with pytest.raises(Fault):
        mined(forge.source)
    forge.faults = {}
    assert list(mined(forge.source)[0]) == [1]


def test_a_long_rate_limit_ends_the_run_and_says_when_to_come_back(github, waits):
    github.faults[1] = (403, {"message": "Spent"}, {**SPENT, "x-ratelimit-reset": int(time.time()) + 86400})
    with pytest.raises(Fault, match=r"rate limit is spent; run this again in \d+ min"):
        mined(github.source)
    assert not waits


def test_a_token_without_the_permission_is_not_retried(github, waits):
    github.faults[1] = (200, {**PARTIAL, "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]})
    with pytest.raises(UserError, match="token may not read the pull requests and issues"):
        mined(github.source)
    assert not waits
