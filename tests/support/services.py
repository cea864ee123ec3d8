"""Fixtures that start the loopback services, and point r2e at them."""

from contextlib import contextmanager

import pytest

from r2e_assets.clients import retry
from r2e_assets.git import tokens
from tests.support.forges import GitHub, GitLab
from tests.support.hub import Hub
from tests.support.loopback import serving


@contextmanager
def _running(service, monkeypatch):
    with serving(service) as server:
        service.url, service.requests = server.url, server.requests
        for name, value in service.env().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(tokens, "_from_urls", {})
        yield service


@pytest.fixture
def github(tmp_path, monkeypatch):
    with _running(GitHub(tmp_path / "github", "acme/calc", "ghp_loopbackSecretOfGitHub"), monkeypatch) as forge:
        forge.repo.commit("Start", {"README.md": "Sums.\n"})
        yield forge


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    with _running(GitLab(tmp_path / "gitlab", "acme/tools/calc", "glpat-loopbackSecretOfGitLab"), monkeypatch) as forge:
        forge.repo.commit("Start", {"README.md": "Sums.\n"})
        yield forge


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import close_session, constants
    from huggingface_hub.utils import _http

    def guarded_client():
        client = _http.default_client_factory()
        client.event_hooks["request"].append(stay_on_loopback)
        return client

    def stay_on_loopback(request):
        if not str(request.url).startswith(f"{service.url}/"):
            pytest.fail(f"a request was about to go to {request.url}")

    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    with _running(Hub(), monkeypatch) as service:
        # huggingface_hub reads these once, when it is imported.
        monkeypatch.setattr(constants, "ENDPOINT", service.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))
        monkeypatch.setattr(_http, "_GLOBAL_CLIENT_FACTORY", guarded_client)
        close_session()
        yield service


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that r2e would have made."""
    seconds = []
    monkeypatch.setattr(retry, "sleep", seconds.append)
    return seconds
