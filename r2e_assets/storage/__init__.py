"""Opens R2E_HOME, and brings one that an earlier release wrote up to this one's format."""

import fcntl
import os
from functools import cache
from importlib import import_module
from pathlib import Path

from r2e_assets.core.errors import UserError
from r2e_assets.core.files import locked, write_atomic
from r2e_assets.core.home import FORMAT, Home, check_format


def open_home() -> Home:
    return _open(Path(os.environ.get("R2E_HOME") or ".r2e").expanduser().resolve())


@cache
def _open(root: Path) -> Home:
    home = Home(root)
    if not home.format_marker.exists():
        if not root.exists():
            write_atomic(root / ".gitignore", "*\n")
        write_atomic(home.format_marker, f"{FORMAT}\n")
    if _read_version(home.format_marker) < FORMAT or _unfinished(home).exists():
        with home.lock("upgrade"):
            _upgrade(home)
    return home


def _upgrade(home: Home) -> None:
    """Runs `format_N.upgrade` for each old format in turn. After a kill, the one that was under way runs again."""
    unfinished = _unfinished(home)
    first = _read_version(unfinished if unfinished.exists() else home.format_marker)
    for version in range(first, FORMAT):
        if not unfinished.exists():
            _check_idle(home)
        write_atomic(unfinished, f"{version}\n")
        write_atomic(home.format_marker, f"{FORMAT}\n")  # first, so that no earlier release works on half of it
        import_module(f"{__name__}.format_{version}").upgrade(home)
    unfinished.unlink(missing_ok=True)


def _check_idle(home: Home) -> None:
    try:
        with locked(home.in_use, fcntl.LOCK_EX | fcntl.LOCK_NB):
            pass
    except BlockingIOError:
        raise UserError(f"an earlier release of r2e is working in {home.root}: try again when it has ended") from None


def _unfinished(home: Home) -> Path:
    """Returns the file that, during an upgrade, holds the format that is being left."""
    return home.root / "upgrading-from"


def _read_version(marker: Path) -> int:
    version = marker.read_text(errors="replace").strip()
    if not version.isdecimal() or not int(version):
        raise UserError(
            f"{marker} holds no format version: if this is an R2E_HOME, write {FORMAT} there,"
            " or 1 if it has a folder warehouse/verdicts"
        )
    check_format(int(version), marker.parent)
    return int(version)
