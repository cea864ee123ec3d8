"""Commands to suggest, chosen so that they work on this machine as they are printed."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path


def r2e(*arguments: object) -> str:
    return _command(_program("r2e") or [sys.executable, "-m", "r2e_assets.cli"], arguments)


def run_tasks(dataset: Path) -> list[str]:
    """Returns commands that run a dataset's first task, and all of them if Harbor is installed beside r2e."""
    from r2e_assets.tasks.read import Task, task_folders

    tasks = task_folders(dataset)
    if not tasks or not Task.read(tasks[0]).is_ours:
        return [_command(["harbor"], ["run", "-p", dataset, "-a", "oracle"])]
    if not shutil.which("bwrap"):
        return [r2e("trial", tasks[0])]
    commands = [r2e("trial", tasks[0], "--sandbox", "bubblewrap")]
    if harbor := _program("harbor"):
        commands.append(_command(harbor, ["run", "-p", dataset, "-a", "oracle", "--env", "r2e_assets.harbor:Sandbox"]))
    return commands


def _program(name: str) -> list[str]:
    """Names a program of r2e's own Python environment, if it is there. It need not be on the PATH."""
    path = Path(sys.executable).with_name(name)
    if not path.exists():
        return []
    found = shutil.which(name)
    return [name if found and path.samefile(found) else str(path)]


def _command(program: list[str], arguments: Sequence[object]) -> str:
    return shlex.join([*program, *map(str, arguments)])
