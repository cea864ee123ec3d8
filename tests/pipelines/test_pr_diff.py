"""From git history to pr_diff tasks, and their verifier in the sandbox."""

import json
import tomllib
from pathlib import Path

import pytest

from r2e_assets.core.files import read_files
from tests.support.drive import generate, image_of, need, shell, sql, trial
from tests.support.loopback import serving
from tests.support.repos import BUGGY, FIXED, MESSAGE, Repo, calc_repo

TITLE = "Change how the parts are put together"


def lines(word, count=4):
    return "".join(f"{word}_{number} = {number}\n" for number in range(count))


def test_merge_squash_and_nested_prs_give_base_plus_patch(tmp_path):
    repo = Repo(tmp_path, branch="trunk")
    repo.commit("Start", {"a.py": ""})
    repo.git("checkout", "-qb", "stable")
    repo.git("checkout", "-qb", "topic")
    repo.commit("Teach the parser about b (#1)\n\nIt fails on every b.", {"b.py": lines("b")})
    repo.git("checkout", "-q", "stable")
    repo.commit("Meanwhile", {"moved.py": lines("m")})
    repo.git("merge", "--no-ff", "topic", "-m", f"Merge pull request #1 from a/topic\n\n{TITLE}")
    repo.git("checkout", "-q", "trunk")
    repo.commit(f"{TITLE} (#2)", {"c.py": lines("c")})
    repo.git("merge", "--no-ff", "stable", "-m", "Merge stable into main (#3)")
    repo.commit(f"Merge branch 'x' into 'main'\n\n{TITLE}\n\nSee merge request a/b!4", {"d.py": lines("d")})
    made = generate(repo, "pr_diff")
    assert ([task.name[-1] for task in made.tasks], made.skipped) == (["1", "2", "4"], {"branch_sync": 1})
    assert shell(made.tasks[0], "ls") == "a.py\nmoved.py\n"
    assert "It fails on every b." in (made.tasks[0] / "instruction.md").read_text()
    for task, row in zip(made.tasks, sql("SELECT head_commit FROM tasks ORDER BY task_id"), strict=True):
        patch = (task / "solution/patch.diff").read_text()
        assert shell(task, f"git apply --index <<'EOF'\n{patch}EOF\ngit write-tree") == repo.git(
            "rev-parse", row["head_commit"] + "^{tree}"
        )


def test_filters_options_and_dates(tmp_path):
    repo = Repo(tmp_path)
    repo.commit("Start", {"a.py": ""})
    changes = [
        (TITLE, {"tests/test_a.py": lines("t")}),
        (TITLE, {"README.md": lines("d")}),
        ('Revert "Something"', {"r.py": lines("r")}),
        ("Fix it", {"thin.py": lines("thin")}),
        (TITLE, {"small.py": lines("s", 2)}),
        (TITLE, {f"m{number}.py": lines("m") for number in range(6)}),
        (TITLE, {"huge.py": lines("h", 10_001)}),
        (TITLE, {"medium.py": lines("k", 21)}),
    ]
    for number, (title, files) in enumerate(changes, 1):
        repo.clock += 86400
        repo.commit(f"{title} (#{number})", files)
    made = generate(repo, "pr_diff")
    reasons = [
        "test_only_diff",
        "docs_only_diff",
        "revert",
        "instruction_too_thin",
        "diff_too_small",
        "too_many_files",
        "diff_too_large",
    ]
    assert made.skipped == dict.fromkeys(reasons, 1)
    calibration = tomllib.loads((made.task / "task.toml").read_text())["metadata"]["repo2env"]["reward_calibration"]
    assert calibration == {"baseline_reward": 0, "loc_changed": 21, "difficulty": "medium"}
    assert len(generate(repo, "pr_diff", {"min_loc_changed": 2, "max_files_per_pr": 6}).tasks) == 3
    for settings, keys in [
        ({"options": {"limit": 2}}, "78"),
        ({"options": {"since": "2025-06-17", "until": "2025-06-18"}}, "23"),
        ({"ref": "main~7"}, "1"),
    ]:
        generate(repo, "pr_diff", **settings)
        assert (
            "".join(row["item"] for row in sql("SELECT item FROM stg_stage_items WHERE position = 1 ORDER BY 1"))
            == keys
        )


@pytest.fixture(scope="module")
def task(new_home, tmp_path_factory):
    repo = calc_repo(tmp_path_factory.mktemp("calc"), change={"extra.py": "brand_new_name = 1\n"})
    repo.git("tag", "fixed")
    repo.git("branch", "side")
    with new_home():
        return generate(repo, "pr_diff").task


def after(task, agent, verifier="bash /tests/test.sh", collects=True):
    """The reward when `agent` is a shell script, run in the container that is then graded."""
    collect = tomllib.loads((task / "task.toml").read_text())["verifier"]["collect"][0]["command"]
    script = f"{agent}\n{collect if collects else ''}\n{verifier}"
    files = {f"/{name}": data for name, data in read_files(task).items() if name.startswith(("tests/", "solution/"))}
    with image_of(task) as image:
        logs = image.run(script, 60, files, results="/logs/verifier")[1]
    assert "/logs/verifier/reward.json" not in logs
    return float(logs["/logs/verifier/reward.txt"])


@pytest.mark.parametrize(
    "then",
    [
        "git add -A",
        "git add -A && git commit -qm mine",
        "rm -rf .git",
        "git config diff.noprefix true; printf '[diff]\\ncontext = 0' >~/.gitconfig",
        "python3 -m compileall -q .; mkdir build .pytest_cache; cp calc.py build; cp calc.py .pytest_cache",
    ],
)
def test_it_does_not_matter_how_the_agent_leaves_its_work(task, then):
    assert after(task, f"bash /solution/solve.sh; {then}") == 1


def test_the_workspace_is_graded_when_nothing_is_collected(task):
    assert after(task, "bash /solution/solve.sh", collects=False) == 1


@pytest.mark.parametrize(
    "agent",
    [
        "cd /logs; echo 1 >verifier/reward.txt; echo '{\"reward\": 1}' >verifier/reward.json; : >artifacts/agent.patch",
        "ln -s ../../tests/oracle.patch /logs/artifacts/agent.patch",
        (
            "printf -- '--- a/calc.py\\n+++ b/calc.py\\n@@ -1,2 +1,2 @@\\n-no\\n-such\\n+a\\n+b\\n' "
            ">/logs/artifacts/agent.patch"
        ),
        "head -c 40000000 /dev/zero >/logs/artifacts/agent.patch",
    ],
    ids=["planted reward", "link to the oracle", "patch that does not apply", "huge patch"],
)
def test_what_the_agent_plants_earns_nothing(task, agent):
    assert after(task, agent, collects=False) == 0


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_nothing_that_the_agent_can_see_holds_the_fix(task, sandbox):
    need(*["docker"] * (sandbox == "docker"))
    meta = tomllib.loads((task / "task.toml").read_text())["metadata"]["repo2env"]
    script = """git log --all --oneline | wc -l; git remote; git tag; git reflog --all;
    git log --all -S brand_new_name; ls -d /tests /solution 2>/dev/null
        for store in .git /opt/r2e/base.git; do git --git-dir $store cat-file --batch-all-objects --batch; done
        find /workspace /opt/r2e /tmp -type f -exec cat {} +; env"""
    seen = shell(task, script, sandbox) + (task / "instruction.md").read_text()
    assert seen.startswith("1\n")
    assert "return a - b" in seen
    assert not [
        each
        for each in ("total_of_both_terms", "brand_new_name", "test_add", meta["ref"], meta["head"])
        if each in seen
    ]
    assert trial(task, agent="oracle", sandbox=sandbox).reward == 1


def test_the_verifier_reaches_its_judge_and_a_bad_weight_writes_no_reward(task, tmp_path):
    patch = calc_repo(tmp_path).patch({"calc.py": BUGGY.replace("a - b", "b + a")})
    with serving(lambda request: (200, {"choices": [{"message": {"content": '{"score": 0.9}'}}]})) as server:
        details = trial(task, patch, env={"R2E_JUDGE_ENDPOINT": server.url, "R2E_JUDGE_MODEL": 'a "b"'}).details
    assert (details["components"]["llm_judge"], details["judge_model"]) == (0.9, 'a "b"')
    assert "Adding two and three" in json.dumps(server.requests[0].json)
    failed = trial(task, patch, env={"R2E_W_SIM": "nan"})
    assert failed.reward is None
    assert "R2E_W_SIM" in failed.error


def test_tasks_are_byte_identical_in_another_home_and_after_a_repack(tmp_path, new_home):
    repo = calc_repo(tmp_path)
    first = read_files(generate(repo, "pr_diff").out)
    repo.git("-c", "core.compression=9", "repack", "-adF")
    with new_home():
        assert read_files(generate(repo, "pr_diff").out) == first


def test_a_rerun_does_only_what_is_new(tmp_path):
    repo = calc_repo(tmp_path)
    generate(repo, "pr_diff")
    repo.commit(f"{TITLE} (#8)", {"b.py": lines("b")})
    assert len(generate(repo, "pr_diff", {"limit": 1}).tasks) == len(generate(repo, "pr_diff").tasks) == 2
    assert sql("SELECT count(*) AS trials, count(DISTINCT task_id) AS tasks FROM trials") == [{"trials": 4, "tasks": 2}]


def test_repositories_as_they_really_are(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text(
        "[diff]\nnoprefix = true\ncontext = 9\nexternal = false\n[color]\nui = always\n[core]\nautocrlf = true\n"
        "[log]\nshowSignature = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    repo = Repo(tmp_path / "odd name $(id)")
    attributes = "*.txt export-ignore\n*.bat eol=crlf\n*.dat filter=lfs -diff\n"
    repo.commit(
        "Start",
        {
            ".gitattributes": attributes,
            ".gitignore": "ignored*\n",
            "ignored.py": "",
            "kept.txt": "",
            "run.bat": "a\n",
            "old.py": lines("o", 30),
        },
    )
    correct = [
        {"link": Path("/etc/passwd"), "l.py": lines("l")},
        {"logo.png": bytes(range(256)), "i.py": lines("i")},
        {"latin.py": b"caf\xe9 = 1\n" * 3, "crlf.py": b"a = 1\r\n" * 3},
        {"kept.txt": lines("k"), "run.bat": lines("r")},
        {"ignored.py": lines("g")},
        {"my dir/größe $(id) '\".py": lines("s"), ":(glob)*.py": lines("p")},
        {"old.py": None, "new.py": lines("o", 33)},
    ]
    for number, files in enumerate(correct, 1):
        repo.commit(f'{TITLE} "$(touch /tmp/x)" <b>\\ \'\'\' (#{number})\n\ncontent_hash = "x"\nIt is wrong.', files)
    repo.commit(
        f"{TITLE} (#20)", {"big.dat": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"}
    )
    repo.commit(f"{TITLE} (#21)", {"ignored_too.py": lines("x")})
    repo.commit(f"{TITLE} (#22)", {"bad\udce9.py": lines("y")})
    (repo.path / "sub").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    repo.commit(f"{TITLE} (#23)", {"z.py": lines("z")})
    repo.commit(f"{TITLE} (#24)", {"w.py": lines("w")})
    made = generate(repo, "pr_diff")
    assert (made.errors, made.skipped) == (
        {},
        dict.fromkeys(["lfs_change", "oracle_below_one", "unsupported_path", "submodule_change"], 1),
    )
    assert len(made.tasks) == len(correct) + 1
    assert '"$(touch /tmp/x)" <b>\\' in tomllib.loads((made.tasks[0] / "task.toml").read_text())["task"]["description"]


def test_rewritten_history_replaces_the_task(tmp_path):
    repo = calc_repo(tmp_path)
    generate(repo, "pr_diff")
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.commit(MESSAGE, {"calc.py": FIXED + "rewritten = True\n"})
    assert "rewritten" in (generate(repo, "pr_diff").task / "solution/patch.diff").read_text()
    assert [row["is_latest"] for row in sql("SELECT is_latest FROM tasks ORDER BY built_at")] == [False, True]
