"""A task folder, as read from disk."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r2e_assets.core.cache import UNREADABLE
from r2e_assets.core.errors import Damaged, UserError
from r2e_assets.core.nested import table_at
from r2e_assets.core.records import TestConfig, unpacked
from verifier.main import BULK, SUITE


@dataclass(frozen=True)
class Task:
    folder: Path
    config: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Task:
        try:
            return cls(folder.resolve(), tomllib.loads((folder / "task.toml").read_text("utf-8")))
        except FileNotFoundError:
            raise UserError(f"{folder} is not a task: it has no task.toml") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"bad TOML in {folder / 'task.toml'}: {error}") from None

    def table(self, *keys: str) -> dict[str, Any]:
        return table_at(self.config, *keys)

    @property
    def id(self) -> str:
        return str(self.table("task").get("name", "")).partition("/")[2] or self.folder.name

    @property
    def meta(self) -> dict[str, Any]:
        return self.table("metadata", "repo2env")

    @property
    def content_hash(self) -> str:
        return str(self.meta.get("content_hash", ""))

    @property
    def agent_timeout_sec(self) -> float:
        return float(self.table("agent").get("timeout_sec", 1800))

    @property
    def verifier_timeout_sec(self) -> float:
        return float(self.table("verifier").get("timeout_sec", 600))

    @property
    def test_config(self) -> TestConfig | None:
        """Returns its tests/config.json. A task that is graded by its diff has none."""
        tests, remedy = self.folder / "tests", "`r2e validate` says how"
        config = TestConfig.from_file(path, remedy) if (path := tests / "config.json").exists() else None
        if not config or not config.is_seeded:
            return config
        try:
            fields = {**unpacked((tests / BULK).read_bytes()), **config.model_dump(exclude_unset=True)}
            return TestConfig(**fields, suite=(tests / SUITE).read_bytes())
        except (FileNotFoundError, *UNREADABLE):
            raise Damaged(tests, remedy) from None

    @property
    def is_ours(self) -> bool:
        return "format" in self.meta or (self.folder / "environment" / "recipe.json").exists()


def task_folders(folder: Path) -> list[Path]:
    """Returns the folder itself if it is a task, or else each child that looks like one, however broken."""
    if not folder.is_dir():
        raise UserError(f"no such folder: {folder}")
    for root in (folder, folder / "tasks"):
        if _looks_like_task(root):
            return [root]
        if root.is_dir() and (children := sorted(filter(_looks_like_task, root.iterdir()))):
            return children
    return []


def _looks_like_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("task.toml", "instruction.md", "tests/test.sh"))
