"""Runs in the jail. Calls cargo once for each test binary, so that each has a name and none can stop the others."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any, Iterator

_LIBRARIES = {"lib", "rlib", "dylib", "cdylib", "staticlib", "proc-macro"}


def main(words: list[str], targets: list[str], examples: list[str], programs: list[str]) -> int:
    cut = words.index("--") if "--" in words else len(words)
    flags = [word for word in words[:cut] if word not in ("--workspace", "--all", "--all-targets", "--tests")]
    described = subprocess.run(["cargo", "metadata", "--no-deps", "--format-version=1"], stdout=subprocess.PIPE)
    if described.returncode:
        return described.returncode
    packages = {os.path.dirname(each["manifest_path"]): each for each in json.loads(described.stdout)["packages"]}
    touched: dict[str, list[str]] = {} if targets else {folder: [] for folder in packages}
    for path in map(os.path.abspath, targets):
        if folders := [folder for folder in packages if path.startswith(f"{folder}/")]:
            touched.setdefault(max(folders, key=len), []).append(path)
    report, status = os.environ["R2E_REPORT"], 0
    for folder, paths in sorted(touched.items()):
        for name, selection, root in _binaries(packages[folder]["targets"], paths):
            if name == "doc" and not examples:
                continue
            _say(report, f"binary {packages[folder]['name']}::{name}")
            command = [*flags, "--manifest-path", f"{folder}/Cargo.toml", *selection]
            if name != "doc" and subprocess.call([*command, "--no-run"]):
                _say(report, "broken")
                status = status or 1
                continue
            if root in programs:
                code = subprocess.call(command)
                _say(report, f"exit {code}")
                status = code or status
                continue
            filters = examples if name == "doc" else []
            status = subprocess.call([*command, "--", "--logfile", report, *words[cut + 1 :], *filters]) or status
    return status


def _binaries(targets: list[dict[str, Any]], paths: list[str]) -> Iterator[tuple[str, list[str], str]]:
    """Yields the binaries that these files can be part of, or all of them."""
    roots = {target["src_path"] for target in targets if target["kind"] == ["test"]}
    modules = [path for path in paths if path not in roots]
    for target in targets:
        kind, name, root = target["kind"][0], target["name"], target["src_path"]
        beside = any(path.startswith(f"{os.path.dirname(root)}/") for path in modules)
        if not paths or root in paths or beside:
            if target["test"] and kind in ("bin", "test"):
                yield f"{kind}/{name}", [f"--{kind}={name}"], root
            if target["test"] and kind in _LIBRARIES:
                yield "lib", ["--lib"], root
            if target["doctest"] and kind in _LIBRARIES:
                yield "doc", ["--doc"], root


def _say(report: str, line: str) -> None:
    with open(report, "w") as pipe:
        pipe.write(f"\n{line}\n")


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        sys.exit(main(**json.load(file)))
