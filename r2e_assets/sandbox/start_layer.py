"""A task's start layer under bubblewrap. Each session makes it in its own overlay, so no sibling's base changes."""

from r2e_assets.core.records import Bytes, Record
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.failures import set_up
from r2e_assets.sandbox.session import Session

_LIST = r"find /workspace /opt/r2e -mindepth 1 \( -type d -printf '%p\0-\0' -o -printf '%p\0%C@\0' \) >/tmp/{}.list"
_START = "bash /opt/r2e/start/start.sh && rm -r /opt/r2e/start"
_PACK = "tar -cPf /tmp/start.tar --no-recursion --null -T /tmp/start.list"
_REPLAY = "xargs -0r rm -rf </tmp/start.list && tar -xPf /tmp/start.tar && rm /tmp/start.list /tmp/start.tar"


class Recording(Record):
    """What a start script did to the files. To do that again takes a fifth of the script's time."""

    removed: Bytes  # paths, each ended by a zero byte
    written: Bytes  # a tar archive

    def replay(self, session: Session) -> None:
        session.put({"/tmp/start.list": self.removed, "/tmp/start.tar": self.written})
        set_up(session, _REPLAY)


def record(environment: Environment, session: Session) -> Recording:
    """Runs the start script. The session can be used afterwards."""
    session.put({f"/opt/r2e/{name}": content for name, content in environment.start_files.items()})
    set_up(session, f"{_LIST.format('before')} && {_START} && {_LIST.format('start')}")
    before, after = (_change_times(session.read(f"/tmp/{name}.list")) for name in ("before", "start"))
    session.put({"/tmp/start.list": _joined([path for path, time in after.items() if before.get(path) != time])})
    set_up(session, _PACK)
    written = session.read("/tmp/start.tar")
    set_up(session, "rm /tmp/before.list /tmp/start.list /tmp/start.tar")
    return Recording(removed=_joined(sorted(before.keys() - after.keys())), written=written)


def _change_times(listing: bytes) -> dict[bytes, bytes]:
    fields = listing.split(b"\0")
    return dict(zip(fields[::2], fields[1::2], strict=False))


def _joined(paths: list[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
