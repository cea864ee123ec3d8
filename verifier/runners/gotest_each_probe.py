"""Runs in the jail, in place of a Go test binary. It runs that, and then each test alone for its coverage."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time


def main(output: str, binary: str, flags: list[str]) -> int:
    code = subprocess.call([binary, *flags])
    pattern = next((flag.partition("=")[2] for flag in flags if flag.startswith("-test.run=")), ".")
    package, profile = _printed("go", "list", ".").strip(), f"{output}.{os.getpid()}"
    for name in filter(str.isidentifier, _printed(binary, f"-test.list={pattern}").splitlines()):
        started = time.monotonic()
        done = subprocess.run([binary, f"-test.run=^{name}$", f"-test.coverprofile={profile}"], capture_output=True)
        entry = {"test": f"{package}::{name}", "seconds": time.monotonic() - started}
        # One that passes only after others would seem to notice every fault, so it is never run for one.
        if not done.returncode:
            with open(profile, "rb") as source, open(output, "ab", buffering=0) as file:
                file.write(json.dumps({**entry, "ran": blocks_in(source.read())}).encode() + b"\n")
    return code


def blocks_in(profile: bytes) -> list[str]:
    """Returns those that ran. A line has the block, the number of its statements, and how often they ran."""
    rows = (line.split(" ") for line in profile.decode(errors="replace").splitlines() if not line.endswith(" 0"))
    return [row[0] for row in rows if len(row) == 3]


def _printed(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
