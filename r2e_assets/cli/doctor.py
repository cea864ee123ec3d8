"""`r2e doctor`."""

import shutil
from argparse import ArgumentParser, Namespace

from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    """It takes no flags."""


def run(args: Namespace) -> int:
    from r2e_assets.git import tokens
    from r2e_assets.git.command import git
    from r2e_assets.sandbox import SANDBOXES, open_sandbox, runtimes
    from r2e_assets.storage import open_home

    home = open_home()
    print(f"ok       R2E_HOME is {home.root}, with {shutil.disk_usage(home.root).free >> 30} GB free")
    has_git = shutil.which("git")
    print(
        f"ok       {git('--version').decode().strip()}"
        if has_git
        else "missing  git: install it with `sudo apt-get install git`"
    )
    working = []
    for name in SANDBOXES:
        try:
            working.append(open_sandbox(name, home).name)
            print(f"ok       the {name} sandbox")
        except UserError as error:
            print(f"missing  {error}")
    pythons = [version for version in (f"3.{minor}" for minor in range(8, 15)) if runtimes.prefix("python", version)]
    others = [version for name in runtimes.known() if (version := runtimes.host_version(name))]
    print(f"info     bubblewrap can use Python {', '.join([*pythons, *others])}")
    has_token = tokens.token(tokens.github_site())
    print(
        "info     a GitHub token is set" if has_token else "info     no GitHub token: instructions come from git's text"
    )
    print(f"Ready: `auto` takes {working[0]}." if has_git and working else "Not ready: r2e needs git and one sandbox.")
    return 0 if has_git and working else 1
