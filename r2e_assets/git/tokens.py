"""Which token belongs to which forge. A token is given to its own host alone, and is never stored."""

import base64
import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

from r2e_assets.core.errors import UserError

_from_urls: dict[str, tuple[str, str]] = {}


def github_api() -> str:
    return _address("GITHUB_API_URL", "api.github.com")


def github_site() -> str:
    """The API is under a path of the site, or else on its `api.` host."""
    api = github_api()
    return site_of(api) if urlsplit(api).path else api.replace("://api.", "://", 1)


def gitlab_url() -> str:
    """It has a path when GitLab is installed under one."""
    return _address("GITLAB_URL", "gitlab.com").removesuffix("/api/v4")


def gitlab_site() -> str:
    return site_of(gitlab_url())


def site_of(url: str) -> str:
    """Scheme, host and port, spelt one way."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def remember(site: str, user: str, password: str) -> None:
    """Keep, for this process only, the credentials that a URL held. A lone user name may be a token, or only a name."""
    if password or not token(site):
        _from_urls[site] = (user, password)


def token(site: str) -> str:
    found = ""
    if site in _from_urls:
        found = _from_urls[site][1] or _from_urls[site][0]
    elif site == github_site():
        found = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or _from_gh(site)
    elif site == gitlab_site():
        found = os.environ.get("GITLAB_TOKEN", "")
    return checked(found, site)


def checked(secret: str, site: str) -> str:
    """An HTTP library would quote a malformed token in its error."""
    if not (secret.strip().isascii() and secret.strip().isprintable()):
        raise UserError(f"the token for {site} holds a line break or another character that no token has")
    return secret.strip()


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
    try:
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=30).stdout
    except subprocess.TimeoutExpired:
        raise UserError("`gh auth token` did not answer: unlock its keyring, or set GITHUB_TOKEN") from None


def _address(variable: str, default: str) -> str:
    given = os.environ.get(variable, "").strip() or default
    given = given if "://" in given else f"https://{given}"
    with suppress(ValueError):
        url = urlsplit(given)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return site_of(given) + url.path.rstrip("/")
    raise UserError(f"{variable} is not an http or https address")
