"""Drives the probe: the survey of all functions, the freezing of one, and the hidden test that results."""

import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from r2e_assets.core.errors import Inconclusive
from r2e_assets.core.records import Record, TestConfig
from r2e_assets.core.templating import render
from r2e_assets.evidence.bench import Bench, Probed
from r2e_assets.evidence.python_packages import probe as run_probe
from r2e_assets.evidence.setups import BROKEN
from r2e_assets.languages.python.functions import Function

_FOLDER = "tests/r2e_equivalence"
_TEST = "test_equivalence.py"
_SURVEY_ALLOWANCE_SEC = 300
_START_ALLOWANCE_SEC = 60


class Survey(Record):
    calls: dict[str, list[str]]  # by function key
    copies: dict[str, str]


class Frozen(Record):
    outcomes: dict[str, str]  # by call
    unsteady: int
    killers: list[str | None]  # by mutant: the first call that it fails, empty if it survives, None if it is void


def survey(bench: Bench, functions: Sequence[Function], command: str, seconds: int) -> Survey:
    job = {
        "command": command or "python -m pytest -q --maxfail=0 --tb=no -p no:randomly --continue-on-collection-errors",
        "seconds": seconds,
        "with_doctests": list({each.module: _job(each) for each in functions if ">>>" in each.doc}.values()),
        "functions": [
            {"key": each.key, "path": each.module.path, "name": each.node.name}
            | {"start": each.body.start, "end": each.body.stop}
            for each in functions
        ],
    }
    probed = _probe(bench, "survey", job, 2 * seconds + _SURVEY_ALLOWANCE_SEC)
    if not probed.result:
        raise Inconclusive(BROKEN, "the repository's tests could not be watched", probed.log)
    return Survey.model_validate_json(probed.result)


def freeze(
    bench: Bench, function: Function, recorded: list[str], more: list[str], mutants: list[str], seconds: int
) -> Frozen:
    calls = list(dict.fromkeys([*recorded, *more]))
    job = {**_job(function), "calls": calls, "recorded": recorded, "mutants": mutants}
    probed = _probe(bench, "freeze", job, seconds)
    if not probed.result:
        raise Inconclusive("cannot_be_called", "its module cannot be imported, or the calls take too long", probed.log)
    return Frozen.model_validate_json(probed.result)


def hidden_test(
    function: Function, outcomes: dict[str, str], settings: TestConfig, seconds: int
) -> tuple[dict[str, bytes], TestConfig]:
    digest = hashlib.sha256(json.dumps(list(outcomes.values())).encode()).hexdigest()
    inside = {
        _TEST: render(__package__, f"{_TEST}.txt", digest=digest).encode(),
        "calls.json": json.dumps({**_job(function), "calls": list(outcomes)}, indent=0).encode(),
        **_package("__init__", "outcomes"),
    }
    hidden = {f"{_FOLDER}/{name}": content for name, content in inside.items()}
    return hidden, settings.replace(
        runner="pytest",
        # No setting, plugin or conftest.py of the repository's can bring the agent's code into the judging process.
        command=f"cd {_FOLDER} && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -c /dev/null --noconftest {_TEST}",
        needs=("pytest",),
        targets=(f"{_FOLDER}/{_TEST}",),
        hidden=dict.fromkeys(hidden, "100644"),
        fail_to_pass=(f"{_FOLDER}/{_TEST}::test_outcomes_are_those_of_the_original",),
        timeout_sec=seconds + _START_ALLOWANCE_SEC,
        test_timeout_sec=seconds,
    )


def _job(function: Function) -> dict[str, str]:
    return {"root": function.module.root, "module": function.module.name, "function": function.node.name}


def _probe(bench: Bench, program: str, job: dict[str, Any], seconds: int) -> Probed:
    given = {"job.json": json.dumps(job).encode(), **_package("__init__", "outcomes", "record", program)}
    return run_probe(bench, f"python -m r2e_probe.{program}", given, seconds)


def _package(*names: str) -> dict[str, bytes]:
    return {f"r2e_probe/{name}.py": (files(__package__) / "probe" / f"{name}.py").read_bytes() for name in names}
