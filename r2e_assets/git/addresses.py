"""Reads what a user typed as a repository: a folder, a URL or owner/name."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from r2e_assets.core.errors import UserError
from r2e_assets.core.records import Source
from r2e_assets.git import tokens
from r2e_assets.git.command import GitError, git

PUBLIC_FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")
_SCP = re.compile(r"([\w.-]+@)?([\w-]+(?:\.[\w-]+)+|(?<=@)[\w-]+):(?!//|\d+/)(.+)")


def parse(text: str) -> Source:
    text = text.strip()
    path = Path(unquote(urlsplit(text).path) if text.startswith("file://") else text).expanduser()
    if text and len(text) < 4096 and path.is_dir():
        return _local(path.resolve())
    if re.fullmatch(r"[A-Za-z0-9][\w-]*/[\w.-]+/?", text, re.ASCII):
        text = f"{tokens.github_site()}/{text}"
    elif re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?/", text):
        text = f"https://{text}"
    source = _remote(text)
    if not source:
        shown = re.sub(r"//[^/]*@", "//", text)
        raise UserError(f"no such repository: {shown!r} is not a folder, a git URL or owner/name")
    if (url := urlsplit(text)).scheme.lower().startswith("http") and url.username:
        tokens.remember(source.site, unquote(url.username), unquote(url.password or ""))
    return source


def local_git(folder: Path | str, *args: str, data: bytes = b"") -> str:
    """Runs a git command that only reads, in the user's clone."""
    store = Path(folder, ".git") if Path(folder, ".git").exists() else folder
    return git("--git-dir", store, *args, data=data).decode(errors="replace").strip()


def _local(folder: Path) -> Source:
    folder = folder.parent if folder.name == ".git" else folder
    try:
        local_git(folder, "rev-parse", "--git-dir")
    except GitError:
        raise UserError(f"{folder} is not a git repository (give the top of a work tree, or a bare clone)") from None
    with suppress(GitError):
        if origin := _remote(local_git(folder, "config", "remote.origin.url")):
            return origin.replace(location=str(folder))
    return Source(name=f"local/{safe_name(folder.name.removesuffix('.git'))}", location=str(folder))


def _remote(text: str) -> Source | None:
    scp = _SCP.fullmatch(text)
    try:
        url = urlsplit(f"ssh://{scp[2]}/{scp[3].lstrip('/')}" if scp else text)
        host, port = url.hostname or "", f":{url.port}" if url.port else ""
    except ValueError:
        return None
    host = bare if (bare := host.removeprefix("www.")) in PUBLIC_FORGES else host
    # An address pasted from the browser goes on past the repository.
    path = url.path.partition("/-/")[0].strip("/")
    parts = [part for part in path.split("/") if part]
    if host == urlsplit(tokens.github_site()).hostname or (host in PUBLIC_FORGES and host != "gitlab.com"):
        parts = parts[:2] if host in PUBLIC_FORGES or parts[2:3] in (["tree"], ["pull"], ["pulls"], ["blob"]) else parts
    if url.scheme not in ("http", "https", "ssh", "git") or not re.match(r"[\w:]", host) or not parts:
        return None
    project = "/".join(parts).removesuffix(".git")
    project = project.lower() if host in PUBLIC_FORGES else project
    is_web = url.scheme.startswith("http")
    site = tokens.site_of(f"{url.scheme}://{host}{port}") if is_web and host not in PUBLIC_FORGES else f"https://{host}"
    if not is_web:
        location = re.sub(r"(//[^/:@]*):[^/]*@", r"\1@", text)
    elif host in PUBLIC_FORGES or site == tokens.gitlab_site():  # GitLab redirects an address without the suffix
        location = f"{site}/{project}.git"
    else:
        location = f"{site}/{'/'.join(parts)}"
    owner, _, name = unquote(project).lower().rpartition("/")
    return Source(name=f"{safe_name(owner or host)}/{safe_name(name)}", location=location, site=site, project=project)


def safe_name(name: str) -> str:
    """Makes one half of a name fit for a Harbor task name, a file name and a partition key."""
    return re.sub(r"\.\.+|[^\w.-]+", "-", name, flags=re.ASCII).strip("._-")[:60] or "repo"
