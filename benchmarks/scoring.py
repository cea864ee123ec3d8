"""The diff reward: in process on real pairs, as a process, and on huge predictions."""

import pickle
import random
import statistics
import subprocess
import sys
from argparse import Namespace
from difflib import unified_diff
from pathlib import Path

from benchmarks.measure import seconds, show
from r2e_assets import rewards
from r2e_assets.core.files import write_files
from r2e_assets.git.command import git
from r2e_assets.tasks.write import tests_files

_PYTHON = Path(sys.executable).resolve()
_THEIRS = """
import pickle, sys, time
from repo2rlenv.pipelines import _pr_diff_verifier as v
pairs = pickle.load(sys.stdin.buffer)
def once():
    start = time.perf_counter()
    for a, b in pairs:
        v.format_valid(b), v.size_sanity(a, b), v.file_targeting(a, b), v.region_overlap(a, b), v.similarity(a, b)
    return time.perf_counter() - start
print(sorted(once() for _ in range(5))[2], v.__file__)
"""


def run(args: Namespace, work: Path) -> None:
    pairs = _real_pairs(args.repo)
    ours = seconds(lambda: rewards.score_batch(pairs), times=5)
    show(f"in process, each of {len(pairs)} real pairs", 1000 * ours / len(pairs), "ms")
    oracle, predicted = sorted(pairs, key=lambda pair: len(pair[1]))[len(pairs) // 2]
    started = _as_process(work, oracle, predicted)
    show("the verifier as a process, on the median pair", 1000 * started, "ms")
    if args.reference:
        taken, module = subprocess.check_output(
            [args.reference / "bin/python", "-c", _THEIRS], input=pickle.dumps(pairs)
        ).split()
        show("in process, times repo2rlenv's rate", float(taken) / ours, "x")
        command = [_PYTHON, module.decode(), work / "oracle.patch", work / "predicted.patch", work / "instruction.md"]
        theirs = _timed(work, command, 21)
        show("the verifier as a process, share of repo2rlenv's time", started / theirs, "x")
    rng = random.Random(0)
    shapes = {
        "unique": [f"line {number}" for number in range(50_000)],
        "lockfile-like": [
            f"name {number}" if number % 5 == 0 else f"field {rng.randrange(9)}" for number in range(50_000)
        ],
        "repeated": ["same"] * 50_000,
    }
    for name, lines in shapes.items():
        altered = [f"{line}!" if rng.random() < 0.02 else line for line in lines]
        for size in (100, 10_000, 50_000):
            big = ["\n".join(unified_diff([], each, "a/x", "b/x", lineterm="")) for each in (lines[:size], altered)]
            show(f"50,000 {name} lines against an oracle of {size}", _as_process(work, *big, times=1))


def _as_process(work: Path, oracle: str, predicted: str, times: int = 21) -> float:
    """As test.sh starts it."""
    texts = {"oracle.patch": oracle, "predicted.patch": predicted, "instruction.md": "Fix it."}
    for name, text in texts.items():
        (work / name).write_text(text)
    if not (work / "verifier").exists():
        write_files(work, tests_files("diff", None, {}))
    code = 'import gc, sys; gc.disable(); sys.path.append("/tests"); from verifier.main import main; main("diff")'
    return _timed(work, [_PYTHON, "-ISBc", code], times)


def _timed(work: Path, command: list[str | Path], times: int) -> float:
    """The median, taken inside a namespace that has /tests and /logs."""
    tops = [top for top in Path("/").iterdir() if top.name not in ("logs", "tests")]
    mounts = [word for top in tops for word in ("--dev-bind-try", top, top)]
    loop = (
        f'for _ in $(seq {times}); do a=$EPOCHREALTIME; "$@" </tests/predicted.patch >/dev/null || exit; '
        "echo $a $EPOCHREALTIME; done"
    )
    inside = ["--bind", work, "/tests", "--tmpfs", "/logs/verifier", "bash", "-c", loop, "-", *command]
    stamps = map(bytes.split, subprocess.check_output(["bwrap", *mounts, *inside]).splitlines())
    return statistics.median(float(end) - float(start) for start, end in stamps)


def _real_pairs(repo: Path) -> list[tuple[str, str]]:
    """The oracle is one commit; the prediction is that commit with the next, from the same base."""
    commits = git("-C", repo, "rev-list", "--first-parent", "-400", "HEAD").decode().split()
    triples = zip(commits[2:], commits[1:], commits, strict=False)
    pairs = [[git("-C", repo, "diff", base, tip).decode(errors="replace") for tip in tips] for base, *tips in triples]
    return [(oracle, predicted) for oracle, predicted in pairs if 0 < oracle.count("\n") <= 600][:200]
