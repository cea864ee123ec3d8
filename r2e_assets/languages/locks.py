"""Locks a repository's dependencies, in the sandbox."""

import json
import posixpath
from collections.abc import Mapping

from r2e_assets.core import cache
from r2e_assets.core.files import digest, write_atomic
from r2e_assets.core.records import Recipe
from r2e_assets.git.mirror import Tree
from r2e_assets.sandbox.base import BUILD_TIMEOUT_SEC, Sandbox
from r2e_assets.sandbox.environment import Environment
from r2e_assets.sandbox.failures import BuildFailed, setup_failure

_RESULTS = "/logs/lock"


def resolve(
    sandbox: Sandbox, recipe: Recipe, tree: Tree, script: str, files: Mapping[str, str], inputs: object = None
) -> dict[str, str]:
    """Runs the script with the network, `tree` at /workspace and `files` in /lock, and returns the files of /logs/lock.

    The result is cached. `inputs` is whatever else in the tree it depends on. Raises BuildFailed or Fault.
    """
    home, key = sandbox.home, digest(recipe, script, files, inputs)
    # `r2e clean` keeps a lock, since locking again could change a task. It forgets a failure.
    stored, failed = home.cached("locks", key), home.cached("steps", f"failed-locks/{key}")
    with home.lock("lock", key):
        if (lock := cache.load(stored, dict[str, str])) is not None:
            return lock
        if (log := cache.load(failed, str)) is not None:
            raise BuildFailed(log)
        try:
            lock = _run(sandbox, Environment.of(recipe, tree), script, files)
        except BuildFailed as failure:
            cache.store(failed, failure.log)
            raise
        write_atomic(stored, json.dumps(lock))
    return lock


def _run(sandbox: Sandbox, environment: Environment, script: str, files: Mapping[str, str]) -> dict[str, str]:
    given = {f"/lock/{name}": text.encode() for name, text in {"run.sh": script, **files}.items()}
    with sandbox.image(environment) as image:
        command = f"mkdir {_RESULTS} && bash -eu /lock/run.sh"
        done, written = image.run(command, BUILD_TIMEOUT_SEC, given, network=True, results=_RESULTS)
    if done.code or done.stopped:
        raise setup_failure(done.log, done.stopped)
    return {posixpath.basename(path): content.decode(errors="replace") for path, content in sorted(written.items())}
