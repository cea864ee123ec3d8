"""What the gate shares between seeded tasks. Solved, and with their hidden tests back, they are all one tree."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from r2e_assets.core import cache
from r2e_assets.core.files import digest
from r2e_assets.core.records import TestConfig, spliced
from r2e_assets.sandbox.base import Image, Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.session import Session
from r2e_assets.tasks.audit import Sides, read_workspace
from r2e_assets.tasks.copies import copy_of_the_fix
from r2e_assets.tasks.read import Task
from r2e_assets.tasks.trial import Work, work_of
from verifier.patch import Patch


class Solved(NamedTuple):
    """What one session in the agent's place has shown."""

    nop: Work
    oracle: Work
    sides: Sides
    is_the_verified_tree: bool
    copy: str  # the path of a file outside the workspace that has the unbroken code


def solve(image: Image, environment: Environment, task: Task, config: TestConfig) -> Solved:
    unbroken = _blobs_before(environment.start_patch)
    paths = _paths_of((task.folder / "solution/patch.diff").read_bytes())
    with image.open() as session:
        nop, broken = work_of(session, task, "nop"), read_workspace(session, paths)
        oracle, solved = work_of(session, task, "oracle"), read_workspace(session, list(unbroken))
        sides = Sides(broken, {path: solved[path] for path in paths if path in solved})
        copies = [_copy_of(image.sandbox, environment, session, path, text) for path, text in sides.gold.items()]
    whole = {path: _blob_id(spliced(text, config.put_back.get(path, ()))) for path, text in solved.items()}
    is_verified = whole == unbroken and not nop.patch and _paths_of(oracle.patch) == paths
    return Solved(nop, oracle, sides, is_verified, next(filter(None, copies), ""))


def oracle_mark(sandbox: Sandbox, environment: Environment, task: Task, config: TestConfig) -> Path | None:
    """Returns the file that exists once a sibling's oracle has passed this very guard.

    There is none where the guard runs beside the task's own twins, since those might disturb it.
    """
    guard = (task.meta["verifier_version"], config.targets, config.may_rewrite)
    key = digest(sandbox.name, sandbox.base_id(environment.recipe), environment.base_key, guard)
    return sandbox.home.cached("environments", f"audit-oracle-{key}") if config.first else None


def _copy_of(sandbox: Sandbox, environment: Environment, session: Session, path: str, text: bytes) -> str:
    """Searches for the whole file, so that one search serves every fault in it."""
    key = digest(sandbox.name, sandbox.base_id(environment.recipe), environment.base_key, path)
    stored = sandbox.home.cached("environments", f"audit-copy-{key}")
    if (copy := cache.load(stored, str)) is None:
        cache.store(stored, copy := copy_of_the_fix(session, {}, {path: text}))
    return copy


def _paths_of(patch: bytes) -> list[str]:
    return [file.path.decode() for file in Patch(patch).files]


def _blobs_before(patch: bytes) -> Mapping[str, str]:
    """Leaves out the bundles that a start patch deletes, which every sibling lacks."""
    ids = re.findall(rb"(?m)^index ([0-9a-f]{40})\.\.([0-9a-f]{40})", patch)
    return {path: old.decode() for path, (old, new) in zip(_paths_of(patch), ids, strict=True) if new.strip(b"0")}


def _blob_id(text: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(text), text), usedforsecurity=False).hexdigest()
