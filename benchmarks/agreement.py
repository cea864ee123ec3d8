"""Whether `Rollout`, our Harbor environment and Harbor on Docker pay the same for gold, empty and wrong patches."""

import re
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import generate, show
from benchmarks.rollouts import OURS, applying, through_harbor, through_rollout
from r2e_assets.tasks.read import task_folders

_TASKS = 10


def run(args: Namespace, work: Path) -> None:
    compare(task_folders(Path(generate(args.repo, "commit_runtime", args.limit)["out"]))[:_TASKS], work)


def compare(tasks: list[Path], work: Path) -> None:
    golds = {task: (task / "solution/patch.diff").read_text() for task in tasks}
    attempts = {
        "gold": {task: [applying(gold)] for task, gold in golds.items()},
        "empty": {task: ["true"] for task in tasks},
        "wrong": {task: _spoiling(gold) for task, gold in golds.items()},
    }
    for kind, commands in attempts.items():
        rewards = {task.name: [through_rollout(task, own)] for task, own in commands.items()}
        for number, env in enumerate((OURS, "docker")):
            for name, result in through_harbor(commands, env, work / f"{kind}-{number}", at_once=2).items():
                rewards[name].append((result["verifier_result"] or {}).get("rewards", {}).get("reward"))
        agreed = [own[0] for own in rewards.values() if own == [own[0]] * 3]
        show(f"{kind}: tasks of {len(tasks)} on which all three agree", len(agreed), "")
        show("  of those, with a reward of 1", agreed.count(1), "")
        show("  with a reward between 0 and 1", sum(0 < each < 1 for each in agreed), "")
        for name, own in rewards.items():
            if own != [own[0]] * 3:
                print(f"  {name}: {own}")


def _spoiling(gold: str) -> list[str]:
    """Negates each condition that the patch adds, and empties each `return`. Where it adds none, a file is broken."""
    flipped = re.sub(r"(?m)^(\+ +(?:el)?if) (.+):$", r"\1 not (\2):", gold)
    spoiled = re.sub(r"(?m)^(\+ +return) (.*[^,(\[{\n])$", r"\1 None and (\2)", flipped)
    if spoiled != gold:
        return [applying(spoiled)]
    return [applying(gold), "echo 'raise RuntimeError' | tee -a $(git diff --name-only '*.py')"]
