"""`r2e clean`."""

import fcntl
import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--docker", action="store_true", help="also remove the images that r2e built, for any R2E_HOME")


def run(args: Namespace) -> int:
    from r2e_assets.core.files import locked, remove_tree
    from r2e_assets.storage import open_home

    home = open_home()
    # Locks and model replies are small, and fetching them again would change tasks or cost money.
    folders = [home.scratch_root, *(home.cache / kind for kind in ("steps", "runs", "mirrors", "environments"))]
    freed = 0
    try:
        with locked(home.in_use, fcntl.LOCK_EX | fcntl.LOCK_NB):
            for folder in folders:
                for parent, _, names in os.walk(folder):
                    with suppress(OSError):
                        freed += sum(os.lstat(f"{parent}/{name}").st_size for name in names)
                # Renamed first, so that a kill never leaves half an environment under its own name.
                if folder.exists():
                    remove_tree(home.cache / "trash")
                    home.cache.mkdir(exist_ok=True)
                    remove_tree(folder.rename(home.cache / "trash"))
            for partial in home.root.rglob(".*.r2e-partial"):
                partial.unlink()
    except BlockingIOError:
        raise UserError(f"another r2e is working in {home.root}: try again when it has ended") from None
    if args.docker:
        from r2e_assets.sandbox.docker import Docker

        print(f"Removed {Docker(home).remove_all()} Docker images.")
    print(f"Freed {freed >> 20} MB. Tasks, datasets and trial history are untouched.")
    return 0
