"""How well the check for unstated demands agrees with OpenAI's annotators, on the SWE-bench Lite rows they labelled.

`--swe-bench` names a folder with `labels.csv` (their ensembled annotations), `lite.json` (the rows), and in `repos/` a
clone of each repository, as OWNER+NAME. A row is unfair if its `false_negative` is 2 or more.
"""

import csv
import hashlib
import json
import re
import subprocess
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import show
from r2e_assets.core.files import read_files, write_files
from r2e_assets.curation.demands import Demand, Demands
from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.evidence.variants import Edited
from r2e_assets.git.mirror import Mirror
from r2e_assets.languages.python.test_syntax import SYNTAX
from verifier.patch import Patch


def run(args: Namespace, work: Path) -> None:
    if not args.swe_bench:
        return
    for half in ("tuning", "held-out"):
        rows = labelled_rows(args.swe_bench, half)
        flagged = [row for row in rows if unstated(args.swe_bench, row, work)]
        hits, unfair = (sum(row["is_unfair"] for row in each) for each in (flagged, rows))
        show(f"{half} half, {len(rows)} rows: precision ({hits} of {len(flagged)})", hits / len(flagged), "")
        show(f"{half} half: recall ({hits} of {unfair})", hits / unfair, "")


def labelled_rows(folder: Path, half: str) -> list[dict[str, Any]]:
    """The rows take turns between the halves, in the order of their ids' hashes."""
    with (folder / "labels.csv").open() as file:
        labels = {row["instance_id"]: float(row["false_negative"]) >= 2 for row in csv.DictReader(file)}
    rows = [row for row in json.loads((folder / "lite.json").read_bytes()) if row["instance_id"] in labels]
    rows.sort(key=lambda row: hashlib.sha256(row["instance_id"].encode()).digest())
    return [row | {"is_unfair": labels[row["instance_id"]]} for row in rows[half != "tuning" :: 2]]


def unstated(folder: Path, row: dict[str, Any], work: Path) -> list[Demand]:
    mirror = Mirror(folder / "repos" / row["repo"].replace("/", "+"))
    fix, hidden = (_applied(mirror, row, name, work) for name in ("patch", "test_patch"))
    files = [
        TestFile.of(each.path, each.new, each.old.decode(), SYNTAX) for each in hidden if each.path.endswith(".py")
    ]
    names = set(re.findall(r"\w+", str(row["FAIL_TO_PASS"])))
    tests = [HiddenTest(file, test, []) for file in files for test in file.tests if test.name in names]
    # Django names a test by its docstring, if it has one.
    tests = tests or [HiddenTest(file, test, []) for file in files for test in file.tests if file.is_new(test.node)]
    in_base = partial(mirror.words_in, row["base_commit"])
    return Demands(GradedCode(tests, files), fix, in_base).unstated_in(row["problem_statement"])


def _applied(mirror: Mirror, row: dict[str, Any], name: str, work: Path) -> list[Edited]:
    folder, patch = work / row["instance_id"] / name, row[name].encode()
    old = mirror.read(row["base_commit"], (file.path.decode() for file in Patch(patch).files))
    folder.mkdir(parents=True)
    write_files(folder, old)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=folder, check=True)
    return [Edited(path, old.get(path, b""), text) for path, text in read_files(folder).items()]
