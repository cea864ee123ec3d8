"""A token goes to its own host and nowhere else, and a mistake with one gets a clear line."""

import base64
import os
import socket

import pytest

from r2e_assets.core.errors import Fault, UserError
from r2e_assets.git import addresses, tokens
from r2e_assets.git.fetch import anyone_can_read
from tests.support.datasets import code
from tests.support.drive import refusal
from tests.support.forges import mined
from tests.support.loopback import serving


def cloned(forge, origin=None):
    forge.repo.git("remote", "add", "origin", origin or forge.source)
    return forge.repo


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_each_host_gets_only_its_own_token(github, gitlab):
    with serving(lambda request: (401, b"", {"www-authenticate": "Basic"})) as stranger, pytest.raises(UserError):
        mined(f"{stranger.url}/acme/calc")
    assert stranger.requests and not any(request.headers["authorization"] for request in stranger.requests)
    for forge, other in ((github, gitlab), (gitlab, github)):
        mined(forge.source)
        sent = {request.headers["authorization"].split()[1] for request in forge.requests}
        assert sent - {forge.token} and other.token not in str(
            [base64.b64decode(each) for each in sent - {forge.token}]
        )


def test_an_enterprise_token_is_not_for_the_public_site(monkeypatch):
    for name, value in {"GITHUB_API_URL": "https://GHE.corp.test:443/api/v3/", "GITLAB_URL": "lab.corp.test"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GITHUB_TOKEN", "hub")
    monkeypatch.setenv("GITLAB_TOKEN", "lab")
    wanted = {
        "acme/calc": "hub",
        "git@ghe.corp.test:acme/calc.git": "hub",
        "https://lab.corp.test/a/b/c/-/merge_requests/1": "lab",
        "http://lab.corp.test/a/b": "",
        "https://lab.corp.test:8443/a/b": "",
        "https://www.lab.corp.test/a/b": "",
        "https://lab.corp.test.other.test/a/b": "",
        "https://github.com/acme/calc": "",
        "https://gitlab.com/acme/calc": "",
    }
    assert {text: tokens.token(addresses.parse(text).site) for text in wanted} == wanted


@pytest.mark.parametrize(
    ("api", "site"), [("api.corp.ghe.test", "corp.ghe.test"), ("api.corp.test/api/v3", "api.corp.test")]
)
def test_the_site_that_gets_the_token_follows_from_the_api(monkeypatch, api, site):
    monkeypatch.setenv("GITHUB_API_URL", api)
    assert tokens.github_site() == f"https://{site}"


def test_an_api_redirect_does_not_carry_the_token_on(forge):
    with serving(lambda request: (401, {})) as stranger:
        forge.faults[1] = (302, b"", {"location": f"{stranger.url}/api/moved"})
        with pytest.raises(UserError):
            mined(forge.source)
    assert forge.token not in "".join(str(request.headers) for request in stranger.requests)


@pytest.mark.parametrize("given", ["GH_TOKEN", "gh", "the URL", "GITHUB_TOKEN, with a user name in the URL"])
def test_the_token_may_come_from(github, monkeypatch, tmp_path, given):
    github.branch("fix", code("a"))
    github.merge(1, "fix", "rebase")
    url = github.source
    if given.startswith("GITHUB_TOKEN"):
        url = url.replace("//", "//someone@")
    else:
        monkeypatch.delenv("GITHUB_TOKEN")
    if given == "gh":
        script(tmp_path / "gh", f'[ "$*" = "auth token --hostname {github.url[7:]}" ] && echo {github.token}')
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    elif given == "the URL":
        url = url.replace("//", f"//someone:{github.token}@")
    elif given == "GH_TOKEN":
        monkeypatch.setenv(given, github.token)
    assert list(mined(url)[0]) == [1]


def test_a_malformed_token_is_not_quoted(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "first\nsecond")
    with pytest.raises(UserError, match="line break") as raised:
        mined(cloned(github))
    assert "first" not in str(raised.value)


def test_ambient_credentials_do_not_make_a_private_repository_look_public(github, monkeypatch, tmp_path):
    header = base64.b64encode(f"x:{github.token}".encode()).decode()
    github.repo.git("config", "http.extraHeader", f"Authorization: Basic {header}")
    monkeypatch.chdir(github.repo.path)
    monkeypatch.setenv("GIT_ASKPASS", script(tmp_path / "askpass", f"echo {github.token}"))
    assert not anyone_can_read(github.source)
    github.token = ""
    assert anyone_can_read(github.source)


def test_a_refused_token_and_a_missing_repository_are_told_apart(forge, monkeypatch):
    repo = cloned(forge, f"{forge.url}/acme/gone")
    with pytest.raises(UserError, match=r"has no (repository|project) acme/gone"):
        mined(repo)
    forge.token = "another"
    with pytest.raises(UserError, match="refused the token"):
        mined(repo)


def test_an_unreachable_forge_fails_the_run(forge, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        forge.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for name, value in forge.env().items():
            monkeypatch.setenv(name, value)
        with pytest.raises(Fault, match="cannot be reached"):
            mined(cloned(forge))


def test_the_command_refuses_a_bad_token_in_one_line(github):
    command = ("generate", "--repo", "acme/calc", "--pipeline", "pr_diff", "--sandbox", "bubblewrap")
    line = refusal(*command, env={"GITHUB_TOKEN": "ghp_expired"})
    assert "missing or refused" in line and "ghp_expired" not in line
