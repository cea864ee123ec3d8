"""What a task's test.sh calls, once the agent's patch is in git's index."""

from __future__ import annotations

import json
import os
import sys

from verifier import VerifierFault

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Sequence

    from verifier.test_run import Launch

TESTS = "/tests"
LOGS = "/logs/verifier"
SUITE, BULK = "suite.json.gz", "config.json.gz"  # a seeded task has its long lists in these


def main(kind: str, launch: Launch | None = None) -> None:
    """`launch` takes the place of the jail, in the warm runner."""
    try:
        if kind == "diff":
            from verifier.diff_reward import score

            predicted = sys.stdin.buffer.read()
            details = score(_read("oracle.patch"), predicted, _read("instruction.md").decode(), os.environ, _base)
            reward = details["final_reward"]
        else:
            from verifier.test_run import grade

            config = json.loads(_read("config.json"))
            if config["is_seeded"]:
                config = {**json.loads(_gunzipped(BULK)), **config}
                config["pass_to_pass"] += guards_among(json.loads(_gunzipped(SUITE)), config["fail_to_pass"])
            details, outcomes = grade(config, launch)
            reward = details["reward"] if kind == "graded" else float(details["resolved"])
            if kind == "graded":
                _write("test-outcomes.json", json.dumps(outcomes))
            if config["is_seeded"]:
                result = {"passed": details["resolved"], "returncode": details["exit_code"], "statuses": outcomes}
                _write("result.json", json.dumps(result))
    except VerifierFault as fault:
        sys.exit(f"verifier fault, no reward written: {fault}")
    if kind != "binary":
        _write("reward-details.json", json.dumps({**details, "patch_status": os.environ["R2E_PATCH_STATUS"]}))
    _write("reward.txt", str(reward) if kind == "binary" else f"{reward:.6f}")
    sys.stdout.flush()
    os._exit(0)  # tearing the interpreter down would take a tenth of the verifier's time


def guards_among(suite: list[str], fail_to_pass: Sequence[str]) -> list[str]:
    graded = set(fail_to_pass)
    return [test for test in suite if test not in graded]


def _read(name: str) -> bytes:
    try:
        with open(f"{TESTS}/{name}", "rb") as file:
            return file.read()
    except OSError as error:
        raise VerifierFault(f"cannot read {TESTS}/{name}: {error.strerror}") from error


def _gunzipped(name: str) -> bytes:
    import gzip  # few tasks need it

    return gzip.decompress(_read(name))


def _base(path: bytes) -> bytes:
    """The agent's patch is only in git's index, so the workspace still has the base's files."""
    target = os.path.join(b"/workspace", path)
    if os.path.islink(target) or not os.path.isfile(target):
        return b""
    with open(target, "rb") as file:
        return file.read()


def _write(name: str, text: str) -> None:
    with open(f"{LOGS}/{name}", "w") as file:
        file.write(text + "\n")
