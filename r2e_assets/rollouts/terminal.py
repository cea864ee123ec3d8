"""Joins the user's terminal to a shell in a session."""

import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from r2e_assets.sandbox.session import Session

_KEYS_BYTES = 1024
_POLL_SEC = 0.1


def interact(session: Session) -> None:
    """Returns when the shell exits. It gets a terminal of its own, so it cannot type into the user's."""
    keyboard, ended = sys.stdin.fileno(), threading.Event()

    def pass_keys() -> None:
        size = None
        while not ended.is_set():
            if size != (size := os.get_terminal_size(keyboard)):
                session.resize(size.lines, size.columns)
            if select.select([keyboard], [], [], _POLL_SEC)[0]:
                session.press(os.read(keyboard, _KEYS_BYTES))

    def show(output: bytes) -> None:
        if typing.ident is None:  # only now does the server listen for keys
            typing.start()
        sys.stderr.buffer.write(output)
        sys.stderr.buffer.flush()

    typing = threading.Thread(target=pass_keys, daemon=True)
    with _raw(keyboard):
        try:
            session.terminal("exec bash --login", {"TERM": os.environ.get("TERM", "xterm")}, show)
        finally:
            ended.set()


@contextmanager
def _raw(terminal: int) -> Iterator[None]:
    settings = termios.tcgetattr(terminal)
    tty.setraw(terminal, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, settings)
