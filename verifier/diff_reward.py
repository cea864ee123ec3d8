"""The diff reward: six weighted components and the size cap."""

from __future__ import annotations

from bisect import bisect_right

from verifier import VerifierFault
from verifier.patch import MAX_PATCH_BYTES, Patch
from verifier.similarity import ratio

TYPE_CHECKING = False  # importing `typing` would add a fifth to the verifier's start-up time
if TYPE_CHECKING:
    from typing import Any, Mapping

    from verifier.code_change import BaseReader

WEIGHTS = {
    "format_valid": ("R2E_W_FORMAT", 0.0),
    "size_sanity": ("R2E_W_SIZE", 0.08),
    "file_targeting": ("R2E_W_FILE", 0.12),
    "region_overlap": ("R2E_W_REGION", 0.20),
    "similarity": ("R2E_W_SIM", 0.10),
    "llm_judge": ("R2E_W_JUDGE", 0.50),
}
SLACK_LINES = 5
CAP_BELOW_SIZE, CAP = 0.10, 0.40


def score(
    oracle: bytes,
    predicted: bytes,
    instruction: str = "",
    env: Mapping[str, str] | None = None,
    read_base: BaseReader | None = None,
) -> dict[str, Any]:
    """Returns the content of reward-details.json. `env` holds the R2E_W_* and judge settings."""
    env = env or {}
    weights = _weights(env)
    gold = Patch(oracle)
    if not gold.files:
        raise VerifierFault("the oracle patch is empty or is not a diff")
    guess = gold if predicted == oracle else Patch(predicted if len(predicted) <= MAX_PATCH_BYTES else b"")
    exact = guess.same_as(gold)
    if guess.files and not exact:
        _discard_comments(gold, guess, read_base)
    components: dict[str, Any] = _components(gold, guess)

    verdict = model = None
    endpoint = env.get("R2E_JUDGE_ENDPOINT") or None
    unconfigured = _unconfigured(env)
    if exact or not weights["llm_judge"]:
        status = "skipped"
    elif not guess.files:
        status = "empty_predicted"
    elif unconfigured:
        status = unconfigured
    else:
        from verifier.judge import ask

        status, verdict, model = ask(instruction, gold, guess, env)
    components["llm_judge"] = verdict

    # A judge that was asked and failed keeps its weight, so that an outage never raises a reward.
    if unconfigured or (exact and weights["llm_judge"] < sum(weights.values())):
        weights["llm_judge"] = 0.0
    total = sum(weights.values())
    if not 0 < total < float("inf"):
        raise VerifierFault("the R2E_W_* weights in use must add up to a number above 0")
    reward = 1.0 if exact else sum(weight * (components[name] or 0) for name, weight in weights.items()) / total
    if components["size_sanity"] < CAP_BELOW_SIZE:
        reward = min(reward, CAP)
    return {
        "final_reward": round(reward, 6),
        "components": {name: value and round(value, 6) for name, value in components.items()},
        "weights": {name: round(weight / total, 6) for name, weight in weights.items()},
        "judge_model": model,
        "judge_endpoint": endpoint,
        "judge_status": status,
    }


def _discard_comments(gold: Patch, guess: Patch, read_base: BaseReader | None) -> None:
    """Comments and layout earn nothing by themselves, or in a file whose code the oracle changes."""
    from verifier.code_change import changes_code

    inert = [file for file in guess.files if not changes_code(file, read_base)]
    wanted = {file.path for file in gold.files if inert and changes_code(file, read_base)}
    if wanted and len(inert) == len(guess.files):
        guess.keep_only([])
    elif wanted:
        discarded = {id(file) for file in inert if file.path in wanted}
        guess.keep_only([file for file in guess.files if id(file) not in discarded])


def _weights(env: Mapping[str, str]) -> dict[str, float]:
    weights = {}
    for name, (variable, default) in WEIGHTS.items():
        try:
            weights[name] = float(env.get(variable) or default)
        except ValueError:
            weights[name] = -1
        if not 0 <= weights[name] < float("inf"):
            raise VerifierFault(f"{variable}={env[variable]} is not a number of 0 or more")
    return weights


def _unconfigured(env: Mapping[str, str]) -> str | None:
    if env.get("R2E_JUDGE_ENDPOINT"):
        return None if env.get("R2E_JUDGE_MODEL") else "no_judge_model"
    return None if env.get("ANTHROPIC_API_KEY") or env.get("R2E_JUDGE_API_KEY") else "no_api_key"


def _components(gold: Patch, guess: Patch) -> dict[str, float]:
    wanted, touched = {file.path for file in gold.files}, {file.path for file in guess.files}
    files = 2 * len(wanted & touched) / (len(wanted) + len(touched))
    fewer, more = sorted((len(gold.changed), len(guess.changed)))
    hunks = sum(len(file.spans) for file in gold.files)
    return {
        "format_valid": float(guess.valid),
        "size_sanity": fewer / more if more else files,
        "file_targeting": files,
        "region_overlap": _hunks_near(gold, guess) / hunks if hunks else files,
        "similarity": ratio(gold.changed, guess.changed) if more else files,
    }


def _hunks_near(gold: Patch, guess: Patch) -> int:
    """Counts the oracle hunks that have a predicted hunk within the slack."""
    starts: list[tuple[bytes, int]] = []
    reach: list[tuple[bytes, int]] = []  # the furthest end among the hunks so far
    for path, (first, last) in sorted((file.path, span) for file in guess.files for span in file.spans):
        starts.append((path, first))
        reach.append(max(reach[-1], (path, last)) if reach else (path, last))
    near = 0
    for file in gold.files:
        for first, last in file.spans:
            before = bisect_right(starts, (file.path, last + SLACK_LINES))
            near += before > 0 and reach[before - 1] >= (file.path, first - SLACK_LINES)
    return near
