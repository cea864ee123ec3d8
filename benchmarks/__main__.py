import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = (
    "versus",
    "scaling",
    "commands",
    "scoring",
    "warehouse",
    "growth",
    "rollouts",
    "agreement",
    "forging",
    "fairness",
    "seeded",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints one line for each figure.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
parser.add_argument(
    "--repo", type=Path, required=True, help="a clone of a Python repository; `forging` takes any language"
)
parser.add_argument("--reference", type=Path, help="a Python 3.12 environment that holds repo2rlenv")
parser.add_argument("--swe-smith", type=Path, help="for `seeded`: see benchmarks/smith.py")
parser.add_argument("--limit", type=int, default=600, help="items examined; `scaling` also runs a tenth of it")
parser.add_argument("--pipeline", nargs="+", default=["pr_diff", "commit_runtime"], help="for `scaling`")
parser.add_argument("--library", type=Path, help="for `growth`: a clone that gives 100 equivalence_tests tasks")
parser.add_argument("--sandbox", nargs="+", default=["bubblewrap", "docker"], help="for `versus`")
parser.add_argument("--swe-bench", type=Path, help="for `fairness`: see benchmarks/fairness.py")
args = parser.parse_args()
args.repo = args.repo.resolve()
for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "GITHUB_", "GH_", "R2E_"))]:
    del os.environ[name]
for suite in args.suites or SUITES:
    with tempfile.TemporaryDirectory(prefix="r2e-benchmark-", ignore_cleanup_errors=True) as work:
        os.environ["R2E_HOME"] = f"{work}/home"
        import_module(f"benchmarks.{suite}").run(args, Path(work))
