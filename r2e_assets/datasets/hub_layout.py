"""Where a dataset's files are on the Hub, and which commits bring it up to date within the Hub's limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from r2e_assets.clients.hub import Blob

FOLDER_ENTRIES = 10_000
COMMIT_FILES = 1_000
COMMIT_BYTES = 200 << 20
_TASK_FILE = re.compile(r"(?s)(tasks(?:-\d+)?/([^/]+))/(.+)")


@dataclass(frozen=True)
class Stored:
    """A task's folder on the Hub."""

    path: str
    files: dict[str, Blob] = field(default_factory=dict)


@dataclass
class Batch:
    """One commit. It holds whole tasks, so that no reader meets half of one."""

    tasks: list[str] = field(default_factory=list)
    write: dict[str, bytes] = field(default_factory=dict)
    delete: list[str] = field(default_factory=list)


def stored_tasks(files: Mapping[str, Blob]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for path, blob in files.items():
        if part := _TASK_FILE.fullmatch(path):
            task = found.setdefault(part[2], Stored(part[1]))
            if task.path == part[1]:
                task.files[part[3]] = blob
    return found


def placed(stored: Mapping[str, Stored], ids: Iterable[str], files: Iterable[str]) -> dict[str, Stored]:
    """Gives each new id a place. Harbor looks in `tasks`, so `tasks-2` starts only when that is full."""
    entries = defaultdict(set)
    for folder, _, rest in (path.partition("/") for path in files):
        entries[folder].add(rest.partition("/")[0])
    used = Counter({folder: len(names) for folder, names in entries.items()})
    places = dict(stored)
    for task_id in sorted(set(ids) - stored.keys()):
        folders = (f"tasks-{number}" if number > 1 else "tasks" for number in count(1))
        folder = next(each for each in folders if used[each] < FOLDER_ENTRIES)
        used[folder] += 1
        places[task_id] = Stored(f"{folder}/{task_id}")
    return places


def batches(
    places: Mapping[str, Stored], ids: Iterable[str], read: Callable[[str], Mapping[str, bytes]], most_files: int
) -> Iterator[Batch]:
    """Yields commits of only the files that differ. `read` gives no files for a task that is to go."""
    batch, size = Batch(), 0
    for task_id in ids:
        place, files = places[task_id], read(task_id)
        changed = {
            name for name, data in files.items() if name not in place.files or not place.files[name].matches(data)
        }
        if "task.toml" in changed:  # it holds the hash of all, and so speaks for a file that has no checksum
            changed |= {name for name in files if name in place.files and not place.files[name].checksum}
        write = {f"{place.path}/{name}": files[name] for name in sorted(changed)}
        delete = [f"{place.path}/{name}" for name in place.files if name not in files]
        if not write and not delete:
            continue
        more = sum(map(len, write.values()))
        crowded = len(batch.write) + len(batch.delete) + len(write) + len(delete) > most_files
        if batch.tasks and (crowded or size + more > COMMIT_BYTES):
            yield batch
            batch, size = Batch(), 0
        batch.tasks.append(task_id)
        batch.write |= write
        batch.delete += delete
        size += more
    if batch.tasks:
        yield batch
