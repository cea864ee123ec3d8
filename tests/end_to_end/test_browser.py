"""From the UI alone: add a repository, backfill it, and follow a reward back to its PR."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.drive import R2E, cli, need, sql
from tests.support.repos import calc_repo
from tests.support.servers import free_port, running, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def browsing(port):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(base_url=f"http://127.0.0.1:{port}", viewport={"width": 1600, "height": 1300})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page


def test_add_a_repository_backfill_it_and_follow_a_reward_to_its_pr(tmp_path, home):
    need("chromium")
    repo, port = calc_repo(tmp_path / "calc"), free_port()
    repo.git("remote", "add", "origin", "https://forge.test/team/calc.git")
    with running(*R2E, "ui", "--port", port, port=port), browsing(port) as page:
        page.goto("/locations/r2e_assets.defs.definitions/jobs/generate")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("button", name="Add a partition").click()
        page.get_by_role("textbox", name="name").fill(str(repo))
        page.get_by_role("button", name="Save").click()
        page.get_by_role("button", name="Save").wait_for(state="hidden")
        page.reload()
        page.get_by_role("button", name="Materialize").first.click()
        launch = page.get_by_role("dialog").first
        launch.get_by_role("button", name="All", exact=True).last.click()
        launch.get_by_text("Select a partition or create one").click()
        for pipeline in ("pr_diff", "pr_runtime"):
            page.get_by_role("menuitem", name=pipeline).locator("label").click()
        launch.get_by_text("Launch runs to materialize").click()
        launch.get_by_text("Config", exact=True).click()
        launch.get_by_role("button", name="Add config").click()
        page.get_by_role("dialog").filter(has_text="Config Editor").locator(".CodeMirror").click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text("ops: {raw_prs: {config: {sandbox: bubblewrap, options: {limit: 3}}}}")
        page.get_by_role("button", name="Save config").click()
        launch.get_by_role("button", name="Launch backfill").click()
        wait_for(lambda: len(list(home.partitions.glob("*/*/published_dataset.json"))) == 2)

        page.goto(f"/assets/oracle_trial_results?view=partitions&partition=pr_runtime|{repo}")
        row = (
            page.get_by_role("row")
            .filter(has=page.get_by_role("cell", name="team__calc-pr_runtime-7", exact=True))
            .last
        )
        expect(row).to_contain_text("https://forge.test/team/calc/pull/7", timeout=60_000)

        page.goto(f"file://{cli('report').stdout.strip()}")
        reward = page.get_by_role("row").filter(has_text="team__calc-pr_diff-7").filter(has_text="1.000")
        expect(reward.get_by_role("link")).to_have_attribute("href", "https://forge.test/team/calc/pull/7")
    assert sql("SELECT DISTINCT sandbox, options ->> 'limit' AS most FROM reward_lineage") == [
        {"sandbox": "bubblewrap", "most": "3"}
    ]
