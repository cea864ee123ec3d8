"""Runs a task's tests against the agent's patch, and grades the outcome."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable, Dict, Tuple, cast

from verifier import VerifierFault, jail, runners, test_reward, watch, workspace
from verifier.paths import PathClasses, matches
from verifier.runners import EXIT_CODE, InlineRunner, Run, Runner

# The tests get the image's environment, but not the verifier's own settings and keys.
_WITHHELD = ("GIT_", "R2E_", "ANTHROPIC_", "OPENAI_")
Launch = Callable[[str, Dict[str, str], watch.Limits, int], watch.Finished]
_Write = Callable[[str, bytes, str], None]
Graded = Tuple[Dict[str, Any], Dict[str, str]]


def grade(config: dict[str, Any], launch: Launch | None = None) -> Graded:
    """Returns the reward's details, and each test's outcome."""
    os.umask(0o022)
    for tool in config["needs"]:
        if not jail.on_path(tool):
            raise VerifierFault(f"the test runner {tool} is not installed")
    classes = PathClasses(config["test_paths"], config["setting_paths"], config["source"])
    patched = workspace.take_patch(lambda path: classes.is_protected(path, config["protect"]))
    workspace.add_hidden(config["hidden"])
    _splice(config, config["put_back"], workspace.write)
    if config["first"]:
        return _in_two_runs(config, patched, launch)
    return _run(Run(config, patched), launch)


def environment(run: Run) -> dict[str, str]:
    env = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
    return {**env, "HOME": run.scratch, "USER": "nobody", "R2E_REPORT": run.report_path, **run.env}


def _in_two_runs(config: dict[str, Any], patched: list[str], launch: Launch | None) -> Graded:
    """Runs the fail-to-pass tests among their twins. If one passes, the guard follows, on files without twins.

    So no twin can disturb a guard, and the second run is the same for all tasks that are made from one tree.
    """
    own = {**config, "targets": list(config["first"]), "only": config["first"], "pass_to_pass": []}
    details, outcomes = _run(first := Run(own, patched), launch)
    if not details["f2p_passed"]:
        return {**details, "p2p_not_run": len(config["pass_to_pass"])}, outcomes
    first.undo_edits()
    without_twins = {**config, "twins": {}, "twin_marks": [], "real_ids": {}, "decoys": {}}
    second, guards = _run(Run(without_twins, patched), launch)
    if second["void_reason"]:
        return second, guards
    guards.update((test, outcomes.get(test, "error")) for test in config["fail_to_pass"])
    both = test_reward.graded(
        guards, config["fail_to_pass"], config["pass_to_pass"], second["runner"], second["exit_code"]
    )
    return {**second, **both}, guards


def _run(run: Run, launch: Launch | None) -> Graded:
    config = run.config
    name, f2p, p2p = config["runner"], config["fail_to_pass"], config["pass_to_pass"]
    _splice(config, config["twins"], run.edit)
    runner = None if name == EXIT_CODE else runners.load(name)
    if config["inline_runner"] not in ("", name):
        cast(InlineRunner, runners.load(config["inline_runner"])).put_back_inline_tests(run)
    script = runner.prepare(run) if runner else config["command"]
    if probe := config["probe"] and runners.load_probe(name):
        probe.prepare(run)
    stamps = _stamps(run) if runner else {}

    env, limits = environment(run), watch.Limits(config["timeout_sec"], config["memory_mb"])
    done = (launch or jail.run)(f"cd {workspace.ROOT}\n{config['rebuild']}\n{script}", env, limits, run.report_fd)
    sys.stdout.buffer.write(done.output)
    if done.stopped:
        print(f"\nverifier: the tests were stopped at the cap on {done.stopped}")
    if not runner:
        code = done.code or int(bool(done.stopped))
        return test_reward.by_exit_code(f2p, p2p, code), {config["command"]: "failed" if code else "passed"}

    rewritten = sorted(path for path, stamp in stamps.items() if workspace.stamp(path) != stamp)
    results, replaced = test_reward.without_replacements(runner.parse(done.report), config["may_rewrite"])
    details, outcomes = _judged(run, runner, done, results, rewritten + replaced)
    if rewritten or replaced:
        details["rewritten"] = rewritten + replaced
    if probe and any(config["probe"][each] for each in ("coverage", "lines", "records_values")):
        details["coverage"] = probe.coverage(run)
    return details, outcomes


def _judged(
    run: Run, runner: Runner, done: watch.Finished, results: list[tuple[str, str]], rewritten: list[str]
) -> Graded:
    config = run.config
    reported, canaries = test_reward.without_canaries(test_reward.merge(results), run.canary)
    outcomes = test_reward.without_twins(reported, config["twin_marks"], config["real_ids"])
    fooled = test_reward.passing_decoys(reported, outcomes, config["decoys"])
    if doubt := test_reward.doubt(reported, canaries, runner.HAS_CANARY, bool(rewritten), len(fooled)):
        print(f"\nverifier: no result is believed, because {doubt}")
        outcomes = {}
    elif config["decoys"]:
        print(f"\nverifier: {len(config['decoys'])} of the tests above are decoys, which must fail and are not counted")
    could_be_ours = not done.stopped and done.code in runner.CANARY_EXIT_CODES
    code = 0 if could_be_ours and test_reward.only_canaries_failed(outcomes, canaries) else done.code
    details = test_reward.graded(outcomes, config["fail_to_pass"], config["pass_to_pass"], runner.NAME, code)
    return {**details, "void_reason": doubt or None, "decoys_passed": len(fooled)}, outcomes


def _splice(config: dict[str, Any], by_path: dict[str, list[dict[str, Any]]], write: _Write) -> None:
    """Puts hidden tests, or a test's copies, in their places. Which copy is the real one is not written down."""
    inline = config["inline"] or {}
    for path, splices in by_path.items():
        text = inline[path].encode() if path in inline else workspace.read(path)
        for splice in sorted(splices, key=lambda splice: -splice["start"]):
            text = text[: splice["start"]] + splice["text"].encode() + text[splice["end"] :]
        if path in inline:
            config["inline"] = {**config["inline"], path: text.decode()}
        else:
            write(path, text, config["hidden"].get(path, "100644"))


def _stamps(run: Run) -> dict[str, tuple[int, ...] | None]:
    """Covers every test, helper and piece of test data, but for those that the tests themselves write."""
    config = run.config
    paths = set(runners.tracked(run, ("",))) - set(config["may_rewrite"])
    watched = (path for path in paths if run.paths.is_test(path) or matches(path, config["protect"]))
    return {path: workspace.stamp(path) for path in watched}
