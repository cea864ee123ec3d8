"""A private repository, from its forge to a Harbor run, by the commands that a user types."""

import base64
import os
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress

import duckdb

from r2e_assets.core.files import read_files
from tests.support.datasets import STORY, code
from tests.support.drive import cli, harbor

TASK = "acme__calc-pr_diff-1"


def merged(github):
    github.branch("fix", code("a"), code("b"))
    github.merge(1, "fix", "rebase", issues=[("Negative numbers are lost", STORY, "here")])
    return ("generate", "--pipeline", "pr_diff", "--sandbox", "bubblewrap", "--network", "offline", "--repo")


def readable(path):
    """A file's bytes, and whatever it holds in compressed form."""
    yield path.read_bytes()
    with suppress(zlib.error):
        yield zlib.decompress(path.read_bytes())
    if path.suffix == ".parquet":
        yield repr(duckdb.execute("FROM read_parquet(?)", [str(path)]).fetchall()).encode()
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            yield "".join(database.iterdump()).encode()


def test_generate_push_pull_validate_and_harbor(github, hub, tmp_path):
    cli(*merged(github), "acme/calc", "--out", tmp_path / "out")
    assert "(private)" in cli("push", tmp_path / "out", "acme/tasks").stdout
    cli("pull", "acme/tasks", tmp_path / "pulled", env={"HF_HUB_DISABLE_TELEMETRY": ""})
    assert not (tmp_path / "hf").exists()
    assert read_files(tmp_path / "pulled") == read_files(tmp_path / "out")
    assert "1 of 1 tasks are valid" in cli("validate", tmp_path / "pulled").stdout
    assert harbor(tmp_path / "pulled", "oracle", tmp_path / "jobs") == {TASK: 1}


def test_no_token_is_stored_printed_or_put_on_a_command_line(github, gitlab, hub, home, tmp_path):
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/bin/commands\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    command, _ = merged(github), merged(gitlab)
    env = {"PATH": f"{spy.parent}:{os.environ['PATH']}", "GITLAB_TOKEN": ""}
    with_credentials = gitlab.source.replace("//", f"//oauth2:{gitlab.token}@")
    runs = [cli(*command, "acme/calc", with_credentials, "--hub", "acme/tasks", "--out", tmp_path / "out", env=env)]
    assert sum(path.endswith("task.toml") for path in hub.datasets["acme/tasks"].files) == 2
    github.faults = dict.fromkeys(range(99), (401, {"message": "Bad credentials"}))
    runs.append(cli(*command, "acme/calc", env=env, status=1))
    assert "refused the token" in runs[-1].stderr and "fetch" in (tmp_path / "bin/commands").read_text()

    paths = [path for root in (home.root, tmp_path / "out", spy.parent) for path in root.rglob("*") if path.is_file()]
    texts = {path: b"".join(readable(path)) for path in paths} | hub.datasets["acme/tasks"].files
    texts["output"] = "".join(run.stdout + run.stderr for run in runs).encode()
    assert any(b"refused the token" in text for path, text in texts.items() if "dagster" in str(path))
    secrets = [each.token.encode() for each in (github, gitlab, hub)]
    secrets += [base64.b64encode(user + secret) for secret in secrets for user in (b"x-access-token:", b"oauth2:")]
    assert [path for path, text in texts.items() if any(secret in text for secret in secrets)] == []
