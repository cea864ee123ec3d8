"""`r2e review`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK_ID")
    decision = parser.add_mutually_exclusive_group(required=True)
    decision.add_argument("--reject", metavar="REASON", help="keep the task out of every dataset")
    decision.add_argument("--clear", action="store_true", help="undo that")


def run(args: Namespace) -> int:
    from r2e_assets.datasets import review
    from r2e_assets.storage import open_home

    home, task_id = open_home(), Path(args.task).name  # a task's folder is named by its id
    moves = review.clear(home, task_id) if args.clear else review.reject(home, task_id, args.reject)
    for move in moves:
        print(move)
    print(
        f"{task_id} is cleared" if args.clear else f"{task_id} is rejected; `r2e review {task_id} --clear` undoes that"
    )
    return 0
