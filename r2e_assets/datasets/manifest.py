"""A dataset's manifest.json, which carries each task's verdict to places that have no ledger."""

import json
from collections import Counter
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from r2e_assets.core.errors import UserError
from r2e_assets.core.home import FORMAT, check_format
from r2e_assets.core.records import Record
from r2e_assets.tasks.read import Task

MANIFEST, README = "manifest.json", "README.md"
OUR_README = "<!-- Written by r2e. -->"


class LostManifest(UserError):
    """A folder of ours has no manifest, or one that is damaged."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"{folder} has no {MANIFEST} that can be read: `r2e reverify` on that folder writes it again")


class ListedVerdict(Record):
    model_config = ConfigDict(extra="ignore")

    content_hash: str
    sandbox: str
    oracle: float
    nop: float
    reason: str = ""

    @property
    def passed(self) -> bool:
        return not self.reason and self.oracle == 1 and self.nop == 0


class Entry(Record):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    repo: str
    pipeline: str
    difficulty: str
    license: str
    public: bool
    verdict: ListedVerdict

    @classmethod
    def of(cls, task: Task, verdict: ListedVerdict) -> Entry:
        return cls(
            id=task.id,
            repo=task.meta["repo"],
            pipeline=task.meta["pipeline"],
            difficulty=task.table("metadata")["difficulty"],
            license=task.meta["license"],
            public=task.meta["source_access"] == "public",
            verdict=verdict,
        )

    @property
    def content_hash(self) -> str:
        return self.verdict.content_hash


class Manifest(Record):
    r2e_format: int = FORMAT
    tasks: tuple[Entry, ...] = ()

    @classmethod
    def parse(cls, data: bytes, where: Path) -> Manifest | None:
        """Returns None for a file that does not say that r2e wrote it."""
        try:
            fields = json.loads(data)
            check_format(int(fields["r2e_format"]), where)
        except ValueError, LookupError, TypeError:
            return None
        try:
            return cls.model_validate(fields)
        except ValidationError:
            raise LostManifest(where.parent) from None

    @classmethod
    def read(cls, folder: Path) -> Manifest | None:
        """Returns None for a folder that is no dataset of ours. Raises LostManifest for one that was."""
        path = folder / MANIFEST
        if not path.is_file():
            if has_our_readme(folder) and _holds_our_tasks(folder):
                raise LostManifest(folder)
            return None
        manifest = cls.parse(data := path.read_bytes(), path)
        if not manifest and not _is_json(data) and (has_our_readme(folder) or _holds_our_tasks(folder)):
            raise LostManifest(folder)
        return manifest

    def composition(self) -> list[tuple[tuple[str, str, str], int]]:
        return sorted(Counter((entry.repo, entry.pipeline, entry.license) for entry in self.tasks).items())


def has_our_readme(folder: Path) -> bool:
    return (folder / README).is_file() and OUR_README.encode() in (folder / README).read_bytes()


def _holds_our_tasks(folder: Path) -> bool:
    patterns = ("*/environment/recipe.json", "tasks/*/environment/recipe.json")
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except ValueError:
        return False
    return True
