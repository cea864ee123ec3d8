"""Finds what is wrong with one task, without running anything."""

import hashlib
import re
from collections.abc import Iterator

from pydantic import ValidationError

from r2e_assets.core.home import check_format
from r2e_assets.core.records import ABSENT, TestConfig, in_one_line
from r2e_assets.tasks.identity import is_intact
from r2e_assets.tasks.read import Task

_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
_RUNNABLE = ("environment", "tests")
_OURS = (
    "instruction.md",
    "tests/test.sh",
    "environment/Dockerfile",
    "solution/solve.sh",
    "solution/patch.diff",
    "environment/setup.sh",
    "environment/recipe.json",
    "tests/verifier/main.py",
)


def defects_of(task: Task) -> Iterator[str]:
    kinds, version = task.meta.get("reward_kinds", []), task.meta.get("format", 0)
    if not isinstance(kinds, list) or not isinstance(version, int):
        yield "bad task.toml: reward_kinds must be a list, and format a whole number"
        return
    if "task" in task.config and not _NAME.fullmatch(str(task.table("task").get("name"))):
        yield "bad task.toml: [task].name must have the form org/name"
    yield from _ours(task, kinds, version) if task.is_ours else _foreign(task, kinds)


def _ours(task: Task, kinds: list[str], version: int) -> Iterator[str]:
    check_format(version, task.folder)
    yield from _lacking(task, *_OURS)
    if "diff_similarity" in kinds:
        yield from _lacking(task, "tests/oracle.patch")
    if "test_execution" in kinds:
        try:
            config = TestConfig.model_validate_json((task.folder / "tests/config.json").read_bytes())
            yield from _lacking(
                task, *(f"tests/hidden/{path}.txt" for path, mode in config.hidden.items() if mode != ABSENT)
            )
        except FileNotFoundError:
            yield "missing file: tests/config.json"
        except ValidationError as error:
            yield f"bad tests/config.json: {in_one_line(error)}"
    if not is_intact(task.folder, task.content_hash):
        yield "hash mismatch: its files are not the ones that content_hash covers"


def _foreign(task: Task, kinds: list[str]) -> Iterator[str]:
    """Checks the files of any Harbor task, and more of one that repo2rlenv's own pipelines wrote."""
    folder, pipeline = task.folder, str(task.meta.get("pipeline"))
    native = bool(task.meta) and task.meta.get("recipe", "native") == "native"
    needed = ["instruction.md", "solution/patch.diff"] if native else ["instruction.md"]
    text_only = native and "test_execution" not in kinds and not any((folder / each).exists() for each in _RUNNABLE)
    if not text_only:
        needed.append("tests/test.sh")
        if not task.table("environment").get("docker_image") and (
            native or not (folder / "environment/docker-compose.yaml").exists()
        ):
            needed.append("environment/Dockerfile")
        facts = task.table("metadata", "repo2env", pipeline)
        if native and pipeline == "pr_diff":
            needed += ["tests/verifier.py", "tests/oracle.patch"]
        elif native and facts.get("fail_to_pass"):
            needed += ["tests/verifier.py", "tests/f2p.json", "tests/p2p.json"]
        elif native and "test_filename" in facts:
            needed.append(f"tests/{facts['test_filename']}")
    lacking = list(_lacking(task, *needed))
    yield from lacking
    if native and task.content_hash and not lacking:
        covered = b"\0".join((folder / name).read_bytes() for name in needed[:2])
        # Written on Windows, the files have line ends that the hashed text had not.
        hashes = (f"sha256:{hashlib.sha256(data).hexdigest()}" for data in (covered, covered.replace(b"\r\n", b"\n")))
        if task.content_hash not in hashes:
            yield "hash mismatch: instruction.md and solution/patch.diff are not the ones that content_hash covers"


def _lacking(task: Task, *names: str) -> Iterator[str]:
    for name in names:
        if not (task.folder / name).is_file():
            yield f"missing file: {name}"
        elif not name.startswith("tests/hidden/") and not (task.folder / name).stat().st_size:
            yield f"empty file: {name}"
