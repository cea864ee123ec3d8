"""Which token belongs to which forge. A token is given to its own host alone, and is never stored."""

import base64
import os
import shutil
import subprocess
from functools import cache
from urllib.parse import urlsplit

_from_urls: dict[str, tuple[str, str]] = {}


def github_api() -> str:
    return (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")


def github_site() -> str:
    api = urlsplit(github_api())
    return f"{api.scheme}://{api.netloc.removeprefix('api.')}"


def gitlab_site() -> str:
    given = os.environ.get("GITLAB_URL") or "gitlab.com"
    return (given if "://" in given else f"https://{given}").rstrip("/")


def remember(site: str, user: str, password: str) -> None:
    """Keep, for this process only, the credentials that a URL held."""
    _from_urls[site] = (user, password)


def token(site: str) -> str:
    if site in _from_urls:
        return _from_urls[site][1] or _from_urls[site][0]
    if site == github_site():
        return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or _from_gh(site)).strip()
    return os.environ.get("GITLAB_TOKEN", "").strip() if site == gitlab_site() else ""


def git_config(site: str) -> dict[str, str]:
    """Settings that make git send the token to `site`. A redirect would carry the header along, so none is followed."""
    secret = token(site)
    if not secret:
        return {}
    user, password = _from_urls.get(site) or ("x-access-token" if site == github_site() else "oauth2", secret)
    header = f"Authorization: Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return {f"http.{site}/.extraHeader": header, "http.followRedirects": "false"}


@cache
def _from_gh(site: str) -> str:
    if not shutil.which("gh"):
        return ""
    command = ["gh", "auth", "token", "--hostname", urlsplit(site).netloc]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout
