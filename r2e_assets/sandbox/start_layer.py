"""A task's start layer under bubblewrap. Each session makes it in its own overlay, so no sibling's base changes."""

from r2e_assets.core.records import Bytes, Record
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.failures import set_up
from r2e_assets.sandbox.session import Session

_LIST = r"find /workspace /opt/r2e -mindepth 1 \( -type d -printf '%p\0-\0' -o -printf '%p\0%C@\0' \) >/tmp/start.list"
_PACK = "tar -cPf /tmp/start.tar --no-recursion --null -T /tmp/start.list"
_REPLAY = "xargs -0r rm -rf </tmp/start.list && tar -xPf /tmp/start.tar && rm /tmp/start.list /tmp/start.tar"


class Recording(Record):
    """What a start script did to the files. To do that again takes a fifth of the script's time."""

    removed: Bytes  # paths, each ended by a zero byte
    written: Bytes  # a tar archive

    def replay(self, session: Session) -> None:
        session.put({"/tmp/start.list": self.removed, "/tmp/start.tar": self.written})
        set_up(session, _REPLAY)


def run_script(environment: Environment, session: Session) -> None:
    session.put({f"/opt/r2e/{name}": content for name, content in environment.start_files.items()})
    set_up(session, "bash /opt/r2e/start/start.sh && rm -r /opt/r2e/start")


def record(environment: Environment, session: Session) -> Recording:
    before = _change_times(session)
    run_script(environment, session)
    after = _change_times(session)
    session.put({"/tmp/start.list": _joined([path for path, time in after.items() if before.get(path) != time])})
    set_up(session, _PACK)
    return Recording(removed=_joined(sorted(before.keys() - after.keys())), written=session.read("/tmp/start.tar"))


def _change_times(session: Session) -> dict[bytes, bytes]:
    set_up(session, _LIST)
    fields = session.read("/tmp/start.list").split(b"\0")
    return dict(zip(fields[::2], fields[1::2], strict=False))


def _joined(paths: list[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
