"""Where a pull request begins and ends, and what it says."""

import pytest

from r2e_assets.tasks.read import Task
from tests.support.datasets import STORY, code
from tests.support.drive import generate, sql
from tests.support.forges import mined

BODY = "This reworks the loop over the values so that the total takes in every one of them."


def extents(items):
    return {number: (item.base, item.head) for number, item in items.items()}


def expected(forge):
    return {pull.number: (pull.before, pull.after) for pull in forge.pulls}


def test_base_plus_patch_is_the_merged_tree_though_main_moved(forge):
    for number, how in enumerate(["merge", "squash", "rebase"], 1):
        forge.branch(how, code(f"{how}_a"), code(f"{how}_b"))
        forge.repo.commit("Move on", code(f"main{number}"))
        forge.merge(number, how, how, body=STORY)
    tasks, git = generate(forge.source, "pr_diff").tasks, forge.repo.git
    assert len(tasks) == 3
    for folder, pull in zip(tasks, forge.pulls, strict=True):
        meta = Task.read(folder).meta
        assert (meta["ref"], meta["pr_diff"]["context_files"]) == (
            pull.before,
            [f"{pull.how}_a.py", f"{pull.how}_b.py"],
        )
        assert meta["reference"] in (f"{forge.source}/{page}/{pull.number}" for page in ("pull", "-/merge_requests"))
        git("read-tree", meta["ref"])
        git("apply", "--cached", str(folder / "solution/patch.diff"))
        assert git("write-tree") == git("rev-parse", f"{pull.after}^{{tree}}")


def test_a_squash_without_a_number_is_not_taken_for_a_rebase(forge):
    forge.branch("fix", code("a"), code("b"), code("c"))
    forge.repo.commit("Handle case 1 of the fix problem", code("main"))
    forge.merge(1, "fix", "squash", "Handle case 2 of the fix problem")
    assert extents(mined(forge.source)[0]) == expected(forge)


def test_a_rebase_that_drops_commits_does_not_reach_into_main(github):
    github.branch("fix", code("a"), {}, code("b"))
    github.repo.commit("Move on", code("main"))
    github.merge(1, "fix", "rebase")
    assert extents(mined(github.source)[0]) == expected(github)


def test_a_stacked_pr_does_not_take_in_the_one_below_though_that_is_pages_away(github):
    github.branch("below", code("a"), code("b"))
    github.branch("above", code("c"), code("d"), start="below")
    github.merge(1, "below", "rebase")
    github.repo.clock += 10 * 86400
    github.pad(120, github.repo.clock - 5 * 86400)
    above = github.merge(2, "above", "rebase")
    assert len(above.commits) == 4
    assert extents(mined(github.source, limit=1)[0]) == {2: (above.before, above.after)}


def test_a_rebase_leaves_out_a_listed_commit_that_reached_main_by_itself(github):
    github.branch("fix", code("a"), code("b"), code("c"))
    github.repo.git("merge", "--ff-only", "fix~2")
    pull = github.merge(1, "fix", "rebase")
    pull.commits.insert(0, github.repo.git("log", "-1", "--format=%H %aI %s", pull.before).split(" ", 2))
    assert extents(mined(github.source)[0]) == expected(github)


def test_a_fast_forward_that_merged_main_on_the_way_holds_only_its_own_change(forge):
    forge.branch("fix", code("a"))
    forge.repo.commit("Move on", code("main"))
    for command in (["checkout", "fix"], ["merge", "main", "-m", "Merge main"], ["checkout", "main"]):
        forge.repo.git(*command)
    forge.merge(1, "fix", "fast-forward")
    items, _ = mined(forge.source)
    assert (extents(items), items[1].paths) == (expected(forge), ["a.py"])


def test_a_pr_whose_commits_the_forge_cuts_short_is_left_out_aloud(github):
    github.branch("fix", code("a"), code("b"), code("c"))
    pull = github.merge(1, "fix", "fast-forward")
    pull.commits[1:1] = [(f"{at:040x}", pull.commits[0][1], "Unseen") for at in range(98)]
    items, notes = mined(github.source)
    assert not items and "PR 1 is left out" in notes[0]


def test_a_number_in_a_title_gets_no_text_from_an_unrelated_pr(github):
    github.repo.commit("Taken from another fork (#1000)", code("a"))
    github.pad(1, github.repo.clock)
    github.pulls[0].body = BODY
    github.branch("fix", code("b"))
    github.merge(2, "fix", "squash", "Fix the bug in the issue (#77)", body=STORY)
    items, _ = mined(github.source)
    assert {number: item.texts for number, item in items.items()} == {1000: {}, 2: {"pr_body": STORY}}


def test_the_linked_issue_is_preferred_to_the_body_and_the_warehouse_says_which(forge):
    for number, issues in ((1, [("Negative numbers are lost", f"{STORY}\r\n\r\nEvery time.", "here")]), (2, [])):
        forge.branch(f"fix{number}", code(f"total{number}"))
        forge.merge(number, f"fix{number}", "squash", body=BODY, issues=issues)
    first, second = (
        (task / "instruction.md").read_bytes().decode() for task in generate(forge.source, "pr_diff").tasks
    )
    assert "Negative numbers are lost" in first and STORY in first and BODY not in first and "\r" not in first
    assert BODY in second
    rows = sql("SELECT instruction_source FROM stg_stage_items WHERE stage = 'stripped_instructions' ORDER BY item")
    assert [row["instruction_source"] for row in rows] == ["linked_issue", "pr_body"]


def test_an_issue_that_only_the_token_may_see_stays_out(forge):
    forge.branch("fix", code("a"))
    forge.merge(1, "fix", "merge", issues=[("Secret customer", "Their data", "private"), ("Open", STORY, "public")])
    assert mined(forge.source)[0][1].texts == {"linked_issue": f"Open\n{STORY}"}


@pytest.mark.parametrize("switch", ["no token", "R2E_NO_FORGE"])
def test_without_the_forge_gits_text_is_used_and_the_run_says_so(github, monkeypatch, switch):
    github.branch("fix", code("a"))
    github.merge(1, "fix", "squash", f"Count negative numbers (#1)\n\n{STORY}", body=BODY)
    github.repo.git("remote", "add", "origin", github.source)
    monkeypatch.delenv("GITHUB_TOKEN") if switch == "no token" else monkeypatch.setenv(switch, "1")
    assert STORY in generate(github.repo, "pr_diff").instruction
    assert sql("SELECT instruction_source AS said FROM stg_stage_items WHERE said <> ''") == [
        {"said": "commit_message"}
    ]
    (note,) = mined(github.repo)[1]
    assert switch in note and "git's text is used" in note and not github.requests


def test_commit_runtime_never_asks_the_forge(github):
    generate(github.source, "commit_runtime")
    assert github.requests and not github.calls
