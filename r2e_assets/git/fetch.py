"""Keeps our mirror of a source up to date. The source itself is only read."""

import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import digest, total_bytes, write_atomic
from r2e_assets.core.home import Home
from r2e_assets.core.records import Source
from r2e_assets.git import tokens
from r2e_assets.git.addresses import PUBLIC_FORGES, local_git
from r2e_assets.git.command import NO_CONFIG, GitError, git
from r2e_assets.git.mirror import Mirror

_FETCH = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "fetch", "-q", "--no-tags", "--no-recurse-submodules")
_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_TIP = "refs/r2e/head"
_SIZE_STAMP = "r2e-size"


def mirror_of(home: Home, source: Source) -> Mirror:
    return Mirror(home.cached("mirrors", digest(source.location)))


def sync(home: Home, source: Source, ref: str) -> str:
    """Fetches what is new, and returns the commit that `ref` names."""
    mirror = mirror_of(home, source)
    with home.lock("mirror", source.location):
        try:
            if mirror.path.exists() and _is_damaged(mirror):
                with home.scratch() as scratch:
                    mirror.path.rename(scratch / "damaged")
            if mirror.path.exists():
                # Only we write here, and we hold the lock: any lock of git's is left from a kill.
                for stale in [*mirror.path.glob("*.lock"), *mirror.path.glob("refs/**/*.lock")]:
                    stale.unlink()
            else:
                _clone(home, source, mirror)
            _fetch(home, source, mirror)
        except GitError as error:
            raise UserError(f"cannot read the repository {source.location}: {_cause(error)}") from None
        if (mirror.path / "shallow").exists():
            _deepen(source, mirror)
        write_atomic(mirror.path / _SIZE_STAMP, _size_of(mirror), durable=False)
        head = mirror.resolve(_TIP if ref == "HEAD" else re.sub(r"^HEAD(?=[~^])", _TIP, ref))
    if head:
        return head
    if not mirror.text("for-each-ref", "--count=1"):
        raise UserError(f"the repository {source.location} is empty: it has no commits")
    raise UserError(f"{source.name} has no branch, tag or commit named {ref!r}: name one with --ref")


def is_public(source: Source) -> bool:
    """Tells whether anyone can fetch it from a well-known forge, as an image build must."""
    well_known = source.location.startswith("https://") and urlsplit(source.location).hostname in PUBLIC_FORGES
    return well_known and anyone_can_read(source.location)


def anyone_can_read(url: str) -> bool:
    """Asks without any credential: an editor's askpass, or the current folder's git config, may hold one."""
    env = {key: value for key, value in _network_env({}).items() if not re.search("ASKPASS|^GIT_CONFIG|NETRC", key)}
    try:
        git("--git-dir", os.devnull, "ls-remote", url, "HEAD", env={**env, **NO_CONFIG})
    except GitError:
        return False
    return True


def _is_damaged(mirror: Mirror) -> bool:
    """Has git check the mirror, but only if its size is not the one that the last fetch left."""
    with suppress(OSError, ValueError):
        if (mirror.path / _SIZE_STAMP).read_text() == _size_of(mirror):
            return False
    try:
        mirror.run("fsck", "--no-dangling")
    except GitError:
        return True
    return False


def _size_of(mirror: Mirror) -> str:
    stamp = mirror.path / _SIZE_STAMP
    return str(total_bytes(mirror.path) - (stamp.stat().st_size if stamp.exists() else 0))


def _clone(home: Home, source: Source, mirror: Mirror) -> None:
    with home.scratch() as scratch:
        target = scratch / "mirror"
        if source.is_local:
            _check_local(source)
        if source.is_local and local_git(source.location, "rev-parse", "--is-shallow-repository") == "false":
            # Copying the object files is many times faster than a fetch.
            flags = ("-q", "--bare", "--template=", "--no-hardlinks", "--dissociate")
            git("clone", *flags, "--", source.location, target, env=_trusting(home))
            _check_complete(source, Mirror(target))
        else:
            git("init", "-q", "--bare", "--template=", target)
        mirror.path.parent.mkdir(parents=True, exist_ok=True)
        target.rename(mirror.path)


def _trusting(home: Home) -> dict[str, str]:
    """Git reads a clone that another user owns, as in a container, only when a global setting allows it."""
    path = home.new_scratch() / "gitconfig"
    path.write_text("[safe]\ndirectory = *\n")
    return {**NO_CONFIG, "GIT_CONFIG_GLOBAL": str(path)}


def _check_local(source: Source) -> None:
    if local_git(source.location, "rev-parse", "--show-object-format") != "sha1":
        raise UserError(f"{source.location} uses SHA-256 object names, which r2e does not support")
    if re.search(
        r"(?im)^(remote\..*\.promisor=true|extensions\.partialclone=)", local_git(source.location, "config", "-l")
    ):
        raise UserError(f"{source.location} is a partial clone, without its old files: give its URL, or a full clone")


def _check_complete(source: Source, copy: Mirror) -> None:
    """Refuses a clone that lacks an object. A fetch checks that by itself, but a copy of the files does not."""
    try:
        copy.run("rev-list", "--objects", "--all", "--quiet")
    except GitError as error:
        raise UserError(
            f"{source.location} is damaged ({_cause(error)}): `git fsck` there names what is missing; clone it again"
        ) from None


def _fetch(home: Home, source: Source, mirror: Mirror) -> None:
    refs = list(_REFS)
    if source.is_local:
        env = _trusting(home)
        refs.append("+refs/remotes/*:refs/remotes/*")
    else:
        env = _network_env(tokens.git_config(source.site))
    fetch = (*_FETCH, "--prune", "--update-shallow", "--", source.location, *refs)
    try:
        mirror.run(*fetch, f"+HEAD:{_TIP}", env=env)
    except GitError as error:
        if "couldn't find remote ref HEAD" not in str(error):
            raise
        mirror.run(*fetch, env=env)
        branches = mirror.text("for-each-ref", "--format=%(refname)", "refs/heads").split()
        mirror.run("update-ref", *((_TIP, branches[0]) if len(branches) == 1 else ("-d", _TIP)))


def _deepen(source: Source, mirror: Mirror) -> None:
    with suppress(GitError):
        origin = local_git(source.location, "config", "remote.origin.url") if source.is_local else source.location
        env = _network_env(tokens.git_config(source.site))
        # By way of the environment, since the address may hold credentials.
        env = _with_config(env, {"remote.deep.url": origin})
        mirror.run(*_FETCH, "--no-write-fetch-head", "--unshallow", "deep", "+refs/heads/*:refs/r2e/deep/*", env=env)
    if (mirror.path / "shallow").exists():
        raise UserError(
            f"{source.location} is a shallow clone, and its origin cannot supply the rest of the history:"
            " run `git fetch --unshallow` there, or give the repository's URL"
        )


def _network_env(config: dict[str, str]) -> dict[str, str]:
    """Returns the user's git set-up, for its proxies, keys and credential helpers, less what points at a repository."""
    kept = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_", "GIT_PROXY", "GIT_ASKPASS", "GIT_EXEC_PATH")
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key.startswith(kept)}
    stalled = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}
    return _with_config({**env, "GIT_TERMINAL_PROMPT": "0"}, {**stalled, **config})


def _with_config(env: dict[str, str], config: dict[str, str]) -> dict[str, str]:
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(config.items(), first):
        env = {**env, f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**env, "GIT_CONFIG_COUNT": str(first + len(config))}


def _cause(error: GitError) -> str:
    message = str(error).removeprefix("fatal: ")
    if re.search(r"could not read Username|Authentication failed|error: 40[13]", message):
        return "it does not exist, or it is private and the token (GITHUB_TOKEN, GITLAB_TOKEN) is missing or refused"
    if re.search(r"error: 30\d", message):
        return "it has moved, and a token is never sent on to another address: give the new one"
    return message
