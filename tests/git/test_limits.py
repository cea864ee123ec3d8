"""A tree that is too large, or a clone that is not whole, gets a clear refusal."""

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.git import mirror
from r2e_assets.stages import build
from tests.support.drive import generate, sql
from tests.support.repos import calc_repo, many_prs


@pytest.mark.parametrize("pipeline", ["pr_diff", "commit_runtime"])
def test_a_base_past_the_limit_is_skipped_before_it_is_packed(tmp_path, monkeypatch, pipeline):
    monkeypatch.setattr(mirror, "MAX_TREE_BYTES", 100_000)
    monkeypatch.setattr(build.store, "save", lambda *_: pytest.fail("a task was built"))
    repo = calc_repo(tmp_path, {"data.bin": bytes(110_000)})
    repo.commit("Drop the data", {"data.bin": None})
    assert generate(repo, pipeline).tasks == []
    assert sql("SELECT detail FROM stg_stage_items WHERE reason = 'tree_too_large'") == [
        {"detail": "its base has over 1 GB of files, which is the limit"}
    ]


def test_a_clone_that_lacks_a_blob_is_refused_until_it_is_mended(tmp_path):
    repo = many_prs(tmp_path / "many", 2)
    blob = repo.git("rev-parse", "HEAD:p1.py").strip()
    stored = repo.path / ".git/objects" / blob[:2] / blob[2:]
    stored.rename(tmp_path / "blob")
    with pytest.raises(UserError, match=rf"is damaged \(.*{blob}.*clone it again"):
        generate(repo, "pr_diff")
    (tmp_path / "blob").rename(stored)
    assert len(generate(repo, "pr_diff").tasks) == 2
