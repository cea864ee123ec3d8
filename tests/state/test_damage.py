"""A cache that is cut short heals. Other damage is named, with the remedy."""

import json
import os
import shutil

import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import read_files, write_atomic
from r2e_assets.stages import mine
from r2e_assets.stages.partition import Partition
from r2e_assets.warehouse.store import Rows
from r2e_assets.warehouse.tables import TRIALS
from tests.models.test_help import ISSUE, THIN
from tests.support.drive import cli, generate, refusal, sql
from tests.support.model import model
from tests.support.repos import calc_repo, many_prs

LOCAL = ["--pipeline", "pr_diff", "--sandbox", "bubblewrap", "--network", "offline"]


def cut(*paths):
    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    assert files
    for path in files:
        path.chmod(0o644)
        os.truncate(path, path.stat().st_size // 2)


def test_every_cache_heals(tmp_path, home):
    for kind in ("locks", "environments"):  # this test damages them, so they may not be shared
        (home.cache / kind).unlink()
    repo = calc_repo(tmp_path, message=THIN)
    with model([ISSUE]) as server:
        first = read_files(generate(repo, "commit_runtime", **server.settings).out)
        cut(*(path for kind in ("steps", "runs", "locks", "replies") for path in (home.cache / kind).rglob("*")))
        cut(*home.cache.glob("mirrors/*/objects/*/*"), *home.cache.glob("environments/*/lib/*/*/_pytest/main.py"))
        cut(*(path for path in home.partitions.rglob("*")), *home.tasks.glob("*/*/tests/test.sh"))
        shutil.rmtree(home.dataset)
        made = generate(repo, "commit_runtime", **server.settings)
    assert (made.errors, read_files(made.out)) == ({}, first)


def test_the_derived_files_of_the_warehouse_heal(tmp_path, home):
    repo = many_prs(tmp_path, 1)
    cli("generate", "--repo", repo, *LOCAL)
    cut(home.database, *home.warehouse.glob("*/empty.parquet"), *home.warehouse.glob("stage_items/*+*"))
    assert "stage_items" in refusal("query", "FROM funnel")
    cli("generate", "--repo", repo, *LOCAL)
    assert json.loads(cli("query", "--json", "SELECT count(*) AS n FROM funnel").stdout) == [{"n": 6}]
    assert len(list(home.root.glob("warehouse.damaged-*"))) == 1


@pytest.mark.parametrize("table, query", [("trials", "FROM trials"), ("ledger", "FROM tasks")])
def test_a_damaged_parquet_file_is_named_and_the_remedy_works(tmp_path, home, table, query):
    repo = many_prs(tmp_path / "many", 1)
    generate(repo, "pr_diff")
    cut(path := next(home.warehouse.glob(f"{table}/*+*.parquet")))
    for command in (["query", query], ["generate", "--repo", repo, *LOCAL, "--network=open"]):
        assert refusal(*command).startswith(f"r2e: {path} is damaged: restore it from a backup, or move it out")
    path.rename(tmp_path / path.name)
    assert generate(repo, "pr_diff").task
    assert sql(query)


def test_a_damaged_spool_file_is_named_and_the_others_are_not_lost(home):
    rows = Rows(home, "a/b", "pr_diff")
    rows.add(TRIALS, [{"trial_id": "cut", "agent": "a" * 50}])
    cut(path := next(rows.spool.iterdir()))
    rows.add(TRIALS, [{"trial_id": "whole"}])
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        rows.flush()
    path.unlink()
    rows.flush()
    assert sql("SELECT trial_id FROM trials") == [{"trial_id": "whole"}]


@pytest.mark.parametrize("pattern", ["partitions/*/*/plan.json", "partitions/*/*/raw_prs.json", "sources/*.json"])
def test_a_damaged_record_is_named(tmp_path, home, pattern):
    generate(many_prs(tmp_path / "many", 1), "pr_diff")
    cut(path := next(home.root.glob(pattern)))
    with pytest.raises(UserError, match=f"{path.name} is damaged: .*r2e generate"):
        mine.filtered_candidates(Partition(home, "local/many", "pr_diff"))


@pytest.mark.parametrize(
    "damage", [cut, lambda path: path.write_text(""), lambda path: path.unlink()], ids=["cut", "empty", "gone"]
)
def test_a_lost_manifest_is_a_defect_and_is_written_again(tmp_path, home, new_home, damage):
    repo, out = many_prs(tmp_path / "many", 3), tmp_path / "out"
    generate(repo, "pr_diff", out=str(out))
    whole = read_files(out)
    damage(out / "manifest.json")
    said = cli("validate", out, status=1).stdout
    assert "manifest.json: bad manifest" in said and "tasks are valid" not in said
    generate(repo, "pr_diff", {"limit": 1}, out=str(out))
    assert read_files(out) == whole
    damage(out / "manifest.json")
    with new_home():
        with pytest.raises(UserError, match="`r2e reverify` on that folder writes it again"):
            generate(repo, "pr_diff", {"limit": 1}, out=str(out))
        cli("reverify", out, "--sandbox", "bubblewrap")
    assert read_files(out) == whole


def test_a_listed_task_that_was_deleted_is_a_defect(tmp_path):
    made = generate(many_prs(tmp_path, 2), "pr_diff")
    shutil.rmtree(made.tasks[0])
    assert cli("validate", made.out, status=1).stdout.endswith("which manifest.json lists\n1 of 2 tasks are valid\n")


def test_a_file_is_on_the_disk_before_it_takes_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.path.isdir(fd), (tmp_path / "kept").exists())))
    write_atomic(tmp_path / "kept", "text")
    assert synced == [(False, False), (True, True)]
