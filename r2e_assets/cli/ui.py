"""`r2e ui`."""

import os
import signal
import socket
import sys
from argparse import ArgumentParser, Namespace

from r2e_assets.cli import flags
from r2e_assets.core.errors import UserError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", help="it has no login, so by default only this machine reaches it"
    )
    parser.add_argument("--port", type=flags.positive, default=3000)


def run(args: Namespace) -> int:
    from r2e_assets.defs.launch import Launcher
    from r2e_assets.storage import open_home

    try:
        socket.create_server(
            (args.host, args.port), family=socket.AF_INET6 if ":" in args.host else socket.AF_INET
        ).close()
    except OSError, OverflowError:
        raise UserError(f"cannot listen on {args.host}:{args.port}: choose another with --port") from None
    home = open_home()
    for problem in Launcher(home).refresh_warehouse():
        print(f"r2e: {problem}", file=sys.stderr)
    print(f"Starting the UI at http://{args.host}:{args.port} (Ctrl-C stops it)", flush=True)
    env = {**os.environ, "R2E_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster)}
    env["PYTHONWARNINGS"] = "ignore:Function `dev_command` is superseded"
    # It starts the daemon too, which backfills, the sensor and the schedule need.
    command = [sys.executable, "-m", "dagster", "dev", "-m", "r2e_assets.defs.definitions"]
    command += [f"--host={args.host}", f"--port={args.port}", "--log-level=warning", "--code-server-log-level=warning"]
    # A background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, env)
