"""What users type, and what they are told."""

import json
import subprocess
import sys

import pytest

from r2e_assets.cli.generate import read_repo_list
from r2e_assets.core.errors import UserError
from r2e_assets.stages.mine import read_override
from tests.support.drive import cli, generate, refusal, sql
from tests.support.loopback import serving
from tests.support.repos import BUGGY, Repo, calc_repo
from tests.verifier.test_diff_reward import FIX, hunk

LOCAL = ["--sandbox", "bubblewrap"]


@pytest.mark.parametrize(
    "args, words",
    [
        (["--repo", "/absent", "--pipeline", "pr_diff"], "no such repository"),
        (["--repo", ".", "--pipeline", "pr_dif"], "did you mean pr_diff"),
        (["--repo", ".", "--pipeline", "pr_diff", "--pipeline-opt", "limt=3"], "unknown option 'limt'"),
        (["--repo", ".", "--pipeline", "pr_diff", "--pipeline-opt", "p2p=full"], "unknown option 'p2p'"),
        (
            ["--repo", ".", "--pipeline", "pr_diff", "--pipeline-opt", "limit=many"],
            "limit: Input should be a valid integer",
        ),
        (
            ["--repo", ".", "--pipeline", "pr_diff", "--pipeline-opt", "since=01/02/2024"],
            "since: Input should be a valid date",
        ),
        (["--repos", "/absent.txt", "--pipeline", "pr_diff"], "cannot read /absent.txt"),
    ],
)
def test_a_mistake_gets_one_line(args, words):
    assert words in refusal("generate", *args)


def test_a_backfill_goes_on_past_failures_and_says_so(tmp_path):
    good, empty, other = calc_repo(tmp_path / "good"), Repo(tmp_path / "empty"), Repo(tmp_path / "other")
    other.commit("Start", {"main.zig": ""})
    with serving(lambda request: (404, b"")) as server:
        (tmp_path / "repos.txt").write_text(f"{empty}\n/absent\n{server.url}/a/gone\n{good}\n{other}\n")
        done = cli(
            "generate", "--repos", tmp_path / "repos.txt", "--pipeline", "pr_diff", "commit_runtime", *LOCAL, status=1
        )
    problems = [line for line in done.stderr.splitlines() if line.startswith("r2e: ")]
    assert [any(words in line for line in problems) for words in ("is empty", "no such repository", "not found")] == [
        True
    ] * 3
    assert "does not apply: no toolchain fits" in done.stdout
    assert "      2 examined\n     -1 root_commit\n      1 verified" in done.stdout
    assert "2 verified tasks are in" in done.stdout
    suggested = done.stdout.partition("Next:\n")[2].splitlines()[0]
    assert json.loads(subprocess.check_output(suggested, shell=True))["reward"] == 1


def test_a_run_that_yields_nothing_says_why(tmp_path):
    repo = calc_repo(tmp_path, message="No PR here")
    assert "try commit_runtime" in refusal("generate", "--repo", repo, "--pipeline", "pr_diff", *LOCAL)
    repo.commit("Docs (#1)", {"README.md": "x"})
    done = cli("generate", "--repo", repo, "--pipeline", "pr_diff", *LOCAL, status=1)
    assert "-1 docs_only_diff" in done.stdout
    assert "every item was dropped" in done.stderr
    with pytest.raises(UserError, match="no branch, tag or commit named 'nope'"):
        generate(repo, "pr_diff", ref="nope")


def test_a_repo_list_as_people_save_it(tmp_path):
    (tmp_path / "list").write_bytes(b'\xef\xbb\xbf# ours\r\n\r\n  a/b  # why\r\n"c/d",\r\nhttps://corp.test/e/f#readme')
    assert read_repo_list(tmp_path / "list") == ["a/b", "c/d", "https://corp.test/e/f#readme"]
    (tmp_path / "list").write_text("a/b", "utf-16")
    with pytest.raises(UserError, match="not UTF-8"):
        read_repo_list(tmp_path / "list")


@pytest.mark.parametrize(
    "text, words",
    [
        ("tset = 'x'", "tset"),
        ("test = make", "line 1"),
        ('base_image = "a\\nRUN id"', "base_image"),
        ('system_packages = ["a;id"]', "system_packages"),
    ],
)
def test_a_bad_override_names_its_cause(tmp_path, text, words):
    (tmp_path / "override.toml").write_text(text + "\n")
    with pytest.raises(UserError, match=words):
        read_override(tmp_path / "override.toml", required=True)


def test_score_calls_no_model_unless_one_is_named(tmp_path):
    (tmp_path / "oracle").write_bytes(FIX)
    (tmp_path / "guess").write_bytes(hunk("-b = 1", "+b = 3"))
    files = [tmp_path / "oracle", tmp_path / "guess"]
    with serving(lambda request: (200, {"content": [{"text": '{"score": 1}'}]})) as server:
        env = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": server.url}
        assert (json.loads(cli("score", *files, env=env).stdout)["final_reward"], server.requests) == (0.9, [])
        assert json.loads(cli("score", *files, "--llm", "Anthropic/m", env=env).stdout)["final_reward"] == 0.95
    assert "R2E_W_SIM" in refusal("score", *files, env={"R2E_W_SIM": "inf"})
    assert "cannot read" in refusal("score", tmp_path / "absent", files[1])
    assert "at most 32 MB" in refusal("score", files[0], "/dev/zero")


def test_help_and_score_load_nothing_heavy():
    code = (
        "import sys; from r2e_assets.cli import main, score; main([]); print({'dagster', 'pydantic', 'duckdb', "
        "'rich'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_trial_prints_and_records_the_reward(tmp_path):
    repo = calc_repo(tmp_path / "calc")
    task = generate(repo, "commit_runtime").task
    (tmp_path / "fix.patch").write_bytes(
        repo.patch({"calc.py": BUGGY.replace("a - b", "b + a")}).replace(b"\n", b"\r\n")
    )
    (tmp_path / "junk.patch").write_text("not a patch")
    fixed = json.loads(cli("trial", task, "--patch", tmp_path / "fix.patch", *LOCAL).stdout)
    assert (fixed["reward"], fixed["details"]["resolved"]) == (1, True)
    junk = cli("trial", task, "--patch", tmp_path / "junk.patch", *LOCAL)
    assert json.loads(junk.stdout)["reward"] == 0
    assert "did not apply" in junk.stderr
    assert sql("SELECT count(*) AS n FROM reward_lineage WHERE agent = 'patch'") == [{"n": 2}]
    assert "is not a task" in refusal("trial", tmp_path)


def test_a_repositorys_text_stays_text_in_query_csv_and_report(tmp_path):
    title = '=cmd() <script>alert(1)</script> it\'s "$(id)" here'
    generate(calc_repo(tmp_path / "calc", message=f"{title} (#1)"), "pr_diff")
    assert json.loads(cli("query", "--json", "SELECT title, 'nan'::DOUBLE AS x FROM tasks").stdout) == [
        {"title": title, "x": None}
    ]
    assert cli("query", "--csv", "SELECT title FROM tasks").stdout.splitlines()[1].startswith("\"'=cmd()")
    assert "\x1b" not in cli("query", "SELECT chr(27) || 'x'").stdout
    cli("report", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "nope" in refusal("query", "SELECT nope FROM trials")


def test_doctor_names_what_is_missing(tmp_path):
    assert "Ready" in cli("doctor").stdout
    assert (
        "apt-get install bubblewrap"
        in cli("doctor", env={"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}, status=1).stdout
    )
