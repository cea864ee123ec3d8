"""A user's SQL model that is wrong fails alone, and by name."""

import dagster as dg
import pytest

from r2e_assets.core.errors import UserError
from r2e_assets.defs.assets import TASK_ASSETS
from r2e_assets.defs.launch import Launcher
from r2e_assets.defs.resources import resources
from r2e_assets.defs.sql_assets import sql_assets
from tests.support.drive import cli, refusal, sql
from tests.support.repos import many_prs

WRONG = {
    "wrong_column": "SELECT nope FROM tasks",
    "wrong_table": 'SELECT * FROM "no such table"',
    "reads_a_wrong_one": "FROM wrong_column",
    "no_select": "DELETE FROM tasks",
    "empty": "",
    "unclosed": "SELECT 'a",
    "circle": "FROM circle",
    "raw_prs": "SELECT 1",
    "my model": "SELECT 1",
}
WRONG_CHECK = "-- check größe: nope > 0\n-- unique: a\nSELECT 1 AS a"
ODD_BUT_RIGHT = ["sql_models", "oracle_gate", "generate"]
NO_ASSETS = ["context", "class", "trials_unique"]


@pytest.fixture
def models(home):
    home.models.mkdir()
    texts = {
        **WRONG,
        "wrong_check": WRONG_CHECK,
        **dict.fromkeys(ODD_BUT_RIGHT + NO_ASSETS, "SELECT 1 AS a"),
    }
    for name, text in texts.items():
        (home.models / f"{name}.sql").write_text(text)


def test_generate_and_query_go_on(models, tmp_path):
    cli("generate", "--repo", many_prs(tmp_path, 1), "--pipeline", "pr_diff", "--sandbox", "bubblewrap")
    done = cli("query", "--csv", "SELECT a FROM wrong_check, tasks")
    assert done.stdout.split() == ["a", "1"]
    assert [name for name in WRONG if f"{name}.sql" not in done.stderr] == []
    assert "wrong_column.sql) has no view" in refusal("query", "FROM reads_a_wrong_one")


def test_the_ui_loads_and_only_those_models_fail(models, home):
    dg.Definitions.validate_loadable(dg.Definitions([*TASK_ASSETS, sql_assets(home)], resources=resources()))
    launcher = Launcher(home)
    problems = launcher.refresh_warehouse()
    assert len(problems) == len(WRONG) + len(NO_ASSETS) + 1
    assert [name for name in [*WRONG, "wrong_check", *NO_ASSETS] if f"{name}.sql" not in "".join(problems)] == []
    made = {
        key.to_user_string()
        for key in launcher.instance.get_asset_keys()
        if launcher.instance.get_latest_materialization_event(key)
    }
    assert {"trials", "wrong_check", *ODD_BUT_RIGHT} <= made and not made & WRONG.keys()


def test_a_wrong_replacement_of_one_of_ours_is_not_passed_over_and_does_not_reach_the_ledger(home, tmp_path):
    home.models.mkdir()
    (home.models / "task_status.sql").write_text("SELECT nope")
    cli("generate", "--repo", many_prs(tmp_path, 1), "--pipeline", "pr_diff", "--sandbox", "bubblewrap")
    with pytest.raises(UserError, match=r"it reads task_status.*task_status\.sql"):
        sql("FROM tasks")
    assert len(sql("FROM trials")) == 2
