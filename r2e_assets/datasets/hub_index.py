"""The files that tell readers what a Hub dataset holds. They are written together, in one commit."""

import json
from collections.abc import Mapping
from pathlib import Path

import duckdb

from r2e_assets.clients.hub import Hub, Snapshot
from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.core.templating import render
from r2e_assets.datasets.hub_layout import Stored
from r2e_assets.datasets.manifest import MANIFEST, OUR_README, Entry, Manifest
from r2e_assets.warehouse.parquet import glob_of, literal, write_parquet

REGISTRY, TABLE, CARD = "registry.json", "index.parquet", "README.md"
_VISUALISER = "https://huggingface.co/spaces/HuggingFaceH4/harbor-visualiser?dataset="
_TEXTS = ("task_id", "repo", "pipeline", "difficulty", "instruction", "license", "path", "content_hash", "sandbox")
_COLUMNS = {**dict.fromkeys(_TEXTS, "VARCHAR"), "oracle_reward": "DOUBLE", "nop_reward": "DOUBLE"}


class Index:
    """The index starts as the Hub has it, so that tasks from other pushes stay."""

    def __init__(self, home: Home, hub: Hub, snapshot: Snapshot) -> None:
        self._home, self._hub = home, hub
        found = {name: hub.read(snapshot, name) for name in (MANIFEST, REGISTRY, TABLE, CARD) if name in snapshot.files}
        manifest = Manifest.parse(found.get(MANIFEST, b""), Path(hub.name, MANIFEST))
        if not manifest and (foreign := sorted(found.keys() - {CARD})):
            raise UserError(f"{hub.name} holds a {foreign[0]} that r2e did not write: push to another dataset")
        self._found = found
        self.entries = {entry.id: entry for entry in manifest.tasks} if manifest else {}
        self._instructions: dict[str, str] = {}
        if TABLE in found:
            with home.scratch() as scratch, duckdb.connect() as connection:
                (scratch / TABLE).write_bytes(found[TABLE])
                query = f"SELECT task_id, instruction FROM read_parquet({literal(glob_of(scratch / TABLE))})"
                try:
                    self._instructions = dict(connection.execute(query).fetchall())
                except duckdb.Error:
                    raise UserError(f"{hub.name} has a damaged {TABLE}: delete it there, and push again") from None

    def add(self, entry: Entry, folder: Path) -> None:
        self.entries[entry.id] = entry
        self._instructions[entry.id] = (folder / "instruction.md").read_text("utf-8", "replace")

    def changes(self, places: Mapping[str, Stored]) -> dict[str, bytes]:
        """Returns the files that differ from what the Hub had, or was last given."""
        manifest = Manifest(tasks=tuple(entry for name, entry in sorted(self.entries.items()) if name in places))
        paths = {entry.id: places[entry.id].path for entry in manifest.tasks}
        name = self._hub.name
        registry = {
            "name": name.partition("/")[2],
            "version": "1.0",
            "description": f"{len(paths)} verified Harbor tasks",
            "tasks": [{"name": task_id, "path": path} for task_id, path in paths.items()],
        }
        files = {
            MANIFEST: manifest.model_dump_json(indent=1).encode(),
            REGISTRY: json.dumps([registry], indent=1).encode(),
            TABLE: self._table(manifest, paths),
        }
        if CARD not in self._found or OUR_README.encode() in self._found[CARD]:
            hub = {"name": name, "visualiser": _VISUALISER + name}
            files[CARD] = render(__package__, CARD, manifest=manifest, mark=OUR_README, hub=hub).encode()
        changed = {path: data for path, data in files.items() if data != self._found.get(path)}
        self._found |= changed
        return changed

    def _table(self, manifest: Manifest, paths: Mapping[str, str]) -> bytes:
        rows = (
            {
                **entry.model_dump(),
                **entry.verdict.model_dump(),
                "task_id": entry.id,
                "instruction": self._instructions.get(entry.id),
                "path": paths[entry.id],
                "oracle_reward": entry.verdict.oracle,
                "nop_reward": entry.verdict.nop,
            }
            for entry in manifest.tasks
        )
        with self._home.scratch() as scratch:
            (scratch / "rows").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
            query = f"FROM read_ndjson({literal(glob_of(scratch / 'rows'))}, columns = {_COLUMNS})"
            write_parquet(self._home, query, scratch / TABLE)
            return (scratch / TABLE).read_bytes()
