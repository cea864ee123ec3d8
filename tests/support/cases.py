"""The model-written cases in tests/cases."""

import json
from pathlib import Path

import pytest


def cases(name):
    rows = [
        json.loads(line) for line in (Path(__file__).parents[1] / "cases" / f"{name}.jsonl").read_bytes().splitlines()
    ]
    return pytest.mark.parametrize("case", rows, ids=[row["id"] for row in rows])
