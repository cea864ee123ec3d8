"""Runs a task's tests against the agent's patch, and grades the outcome."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any

from verifier import VerifierFault, jail, test_reward, watch, workspace
from verifier.runners import EXIT_CODE, Run

# The tests get the image's environment, but not the verifier's own settings and keys.
_WITHHELD = ("GIT_", "R2E_", "ANTHROPIC_", "OPENAI_")


def grade(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The reward's details, and each test's outcome."""
    os.umask(0o022)
    name, f2p, p2p = config["runner"], config["fail_to_pass"], config["pass_to_pass"]
    run = Run(config)
    runner = None if name == EXIT_CODE else import_module(f"verifier.runners.{name}")
    for tool in config["needs"]:
        if not jail.on_path(tool):
            raise VerifierFault(f"the test runner {tool} is not installed")
    workspace.take_patch(config["protect"])
    workspace.add_hidden(config["hidden"])
    if config["inline"] is not None and name != "cargo":
        import_module("verifier.runners.cargo").put_back_inline_tests(run)
    script = runner.prepare(run) if runner else config["command"]
    stamps = [workspace.stamp(path) for path in config["targets"] if path in config["hidden"]]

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

    outcomes = test_reward.merge(runner.parse(done.report))
    canaries = [outcomes.pop(test) for test in list(outcomes) if run.canary in test]
    distrust = ""
    if test_reward.PASSED in canaries:
        distrust = "a test that must fail was reported as passing"
    elif runner.HAS_CANARY and outcomes and not canaries and test_reward.PASSED in outcomes.values():
        distrust = "a test that must fail was not reported"
    elif stamps != [workspace.stamp(path) for path in config["targets"] if path in config["hidden"]]:
        distrust = "a test file was rewritten during the run"
    if distrust:
        print(f"\nverifier: no result is believed, because {distrust}")
        outcomes = {}
    only_canaries_failed = canaries and outcomes and not set(outcomes.values()) & set(test_reward.FAILURES)
    code = 0 if only_canaries_failed and not done.stopped and done.code in runner.CANARY_EXIT_CODES else done.code
    return test_reward.graded(outcomes, f2p, p2p, runner.NAME, code), outcomes
