"""Runs a task's tests against the agent's patch, and grades the outcome."""

from __future__ import annotations

import os
import sys
from typing import Any, cast

from verifier import VerifierFault, jail, runners, test_reward, watch, workspace
from verifier.runners import EXIT_CODE, InlineRunner, Run

# The tests get the image's environment, but not the verifier's own settings and keys.
_WITHHELD = ("GIT_", "R2E_", "ANTHROPIC_", "OPENAI_")


def grade(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the reward's details, and each test's outcome."""
    os.umask(0o022)
    name, f2p, p2p = config["runner"], config["fail_to_pass"], config["pass_to_pass"]
    run = Run(config)
    runner = None if name == EXIT_CODE else runners.load(name)
    for tool in config["needs"]:
        if not jail.on_path(tool):
            raise VerifierFault(f"the test runner {tool} is not installed")
    run.patched = workspace.take_patch(run.is_protected)
    workspace.add_hidden(config["hidden"])
    if config["inline_runner"] not in ("", name):
        cast(InlineRunner, runners.load(config["inline_runner"])).put_back_inline_tests(run)
    script = runner.prepare(run) if runner else config["command"]
    stamps = _stamps(config)

    env = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
    env.update(HOME=run.scratch, USER="nobody", R2E_REPORT=run.report_path, **run.env)
    limits = watch.Limits(config["timeout_sec"], config["memory_mb"])
    done = jail.run(f"cd {workspace.ROOT}\n{config['rebuild']}\n{script}", env, limits, run.report_fd)
    sys.stdout.buffer.write(done.output)
    if done.stopped:
        print(f"\nverifier: the tests were stopped at the cap on {done.stopped}")
    if not runner:
        code = done.code or int(bool(done.stopped))
        return test_reward.by_exit_code(f2p, p2p, code), {config["command"]: "failed" if code else "passed"}

    outcomes, canaries = test_reward.without_canaries(test_reward.merge(runner.parse(done.report)), run.canary)
    if doubt := test_reward.doubt(outcomes, canaries, runner.HAS_CANARY, was_rewritten=stamps != _stamps(config)):
        print(f"\nverifier: no result is believed, because {doubt}")
        outcomes = {}
    is_canarys_code = not done.stopped and done.code in runner.CANARY_EXIT_CODES
    code = 0 if is_canarys_code and test_reward.only_canaries_failed(outcomes, canaries) else done.code
    return test_reward.graded(outcomes, f2p, p2p, runner.NAME, code), outcomes


def _stamps(config: dict[str, Any]) -> list[tuple[int, int] | None]:
    return [workspace.stamp(path) for path in config["targets"] if path in config["hidden"]]
