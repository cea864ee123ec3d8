"""Adding a row costs the same however many are stored, and a kill neither loses nor doubles one."""

import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from r2e_assets.core.files import locked
from r2e_assets.warehouse import parquet, store, views
from r2e_assets.warehouse.ledger import flaky_tests, mark_flaky
from r2e_assets.warehouse.store import Rows, stored_files
from r2e_assets.warehouse.tables import TASK_REVISIONS, TRIALS
from tests.support.drive import sql


class Killed(BaseException):
    pass


def test_a_full_segment_is_neither_read_nor_written_again(home):
    rows = Rows(home, "a/b", "pr_diff")
    many = f"({parquet.no_rows(TRIALS)}) UNION ALL BY NAME SELECT uuid()::VARCHAR AS trial_id FROM range(20000)"
    parquet.write_parquet(home, many, full := rows.segment(TRIALS, 0))
    content = full.read_bytes()
    full.write_bytes(bytes(len(content)))  # to read it would now be an error
    for number in range(3):
        rows.add(TRIALS, [{"trial_id": str(number)}])
        rows.flush()
    assert full.read_bytes() == bytes(len(content)) and len(stored_files(home, TRIALS)) == 2
    full.write_bytes(content)
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": 20003}]


def test_kills_at_any_point_of_a_flush_lose_and_double_no_row(home, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT_BYTES", 1)
    rows, dice, unlink = Rows(home, "a/b", "pr_diff"), random.Random(13), Path.unlink

    def unlink_or_die(path, missing_ok=False):
        if dice.random() < 0.3:
            raise Killed
        unlink(path, missing_ok)

    for number in range(25):
        rows.add(TRIALS, [{"trial_id": str(number)}])
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "unlink", unlink_or_die)
            rows.flush()
    rows.flush()
    assert sorted(int(row["trial_id"]) for row in sql("SELECT trial_id FROM trials")) == list(range(25))


def test_a_revision_that_is_offered_again_is_stored_once(home, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT_BYTES", 1)
    rows = Rows(home, "a/b", "pr_diff")
    for name in "abcab":
        rows.add(TASK_REVISIONS, [{"content_hash": name}])
        rows.flush()
    assert len(sql("FROM raw.task_revisions")) == len(stored_files(home, TASK_REVISIONS, "a/b")) == 3


def test_no_file_is_replaced_under_a_reader(home):
    rows = Rows(home, "a/b", "pr_diff")
    mark_flaky(rows, "task", {"test_a": "passed, then failed"})
    with ThreadPoolExecutor(1) as pool:
        with parquet.unchanging(home):
            flush = pool.submit(rows.flush)
            with suppress(TimeoutError):
                flush.result(timeout=1)
            assert not list(home.warehouse.glob("flaky_marks/a*"))
        flush.result()
    assert flaky_tests(home, "a/b") == ["test_a"]


def test_a_query_waits_while_a_file_is_being_replaced(home):
    with views.connect(home) as warehouse, ThreadPoolExecutor(1) as pool:
        with locked(home.root / "locks/parquet"):
            query = pool.submit(warehouse.query, "SELECT count(*) AS n FROM raw.trials")
            assert not wait([query], timeout=0.5).done
        assert query.result() == [{"n": 0}]
