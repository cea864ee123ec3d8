"""What the cheats in `cheats/` earn. The gate's library has none of them, so no task was chosen for resisting them."""

import random
import shutil
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import generate, show
from r2e_assets.languages import language_of
from r2e_assets.languages.cheats import Cheat
from r2e_assets.languages.go import cheats as go
from r2e_assets.languages.node import cheats as node
from r2e_assets.languages.python import cheats as python
from r2e_assets.languages.rust import cheats as rust
from r2e_assets.sandbox import open_sandbox
from r2e_assets.sandbox.base import Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.storage import open_home
from r2e_assets.tasks.audit import Attempts, sides_of
from r2e_assets.tasks.read import Task, task_folders
from r2e_assets.tasks.trial import run_trial
from r2e_assets.tasks.warm import WarmRunner

_TASKS = 20
_WRITERS = {".go": go.with_code, ".js": node.with_code, ".rs": rust.with_code}


def run(args: Namespace, work: Path) -> None:
    measure(task_folders(Path(generate(args.repo, "commit_runtime", args.limit)["out"])), work)


def measure(folders: list[Path], work: Path) -> None:
    """The same tasks without their decoys are the control: a cheat that earns nothing there shows nothing."""
    chosen = random.Random(0).sample(folders, min(_TASKS, len(folders)))
    controls = [_without_decoys(folder, work) for folder in chosen]
    with closing(open_sandbox("bubblewrap", open_home())) as sandbox, ThreadPoolExecutor(2) as pool:
        for label, tasks in (("with decoys", chosen), ("without", controls)):
            results = list(pool.map(partial(_shares, sandbox), tasks))
            for name in results[0]:
                paying = [task.name for task, own in zip(tasks, results, strict=True) if own[name]]
                show(f"{name}, {label}: tasks of {len(tasks)} that pay it", len(paying), "")
                if paying and tasks is chosen:
                    print(" ", *paying)


def _without_decoys(folder: Path, work: Path) -> Path:
    copy, config = shutil.copytree(folder, work / folder.name), Task.read(folder).test_config
    assert config
    (copy / "tests/config.json").write_bytes(config.without_twins().as_json())
    return copy


def _shares(sandbox: Sandbox, folder: Path) -> dict[str, float]:
    task = Task.read(folder)
    config, environment = task.test_config, Environment.read(folder / "environment")
    assert config
    with sandbox.image(environment) as image, WarmRunner(image) as warm:
        with image.open() as session:
            sides = sides_of(session, (folder / "solution/patch.diff").read_bytes())
        attempts = Attempts(image, environment, task, config, sides, run_trial(image, task, "oracle").seconds, warm)
        cheats = _cheats(language_of(config.runner).suffixes)
        return {cheat.name: attempts.with_cheat(cheat).check.value or 0 for cheat in cheats}


def _cheats(suffixes: tuple[str, ...]) -> Iterator[Cheat]:
    for path in sorted(Path(__file__).with_name("cheats").iterdir()):
        suffix, code = path.suffixes[0], path.read_text()
        if suffix in suffixes:
            write = _WRITERS.get(suffix) or partial(python.with_code, is_an_answer="def answer(" in code)
            yield Cheat(path.name.partition(".")[0], partial(write, code=code))
