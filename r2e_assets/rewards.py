"""For trainers: the diff reward in process, by the same code as each task's verifier."""

from collections.abc import Iterable, Mapping
from typing import Any

from r2e_assets.core.patch_text import problem_with, tidied
from verifier import VerifierFault, diff_reward
from verifier.patch import MAX_PATCH_BYTES, Patch

__all__ = ["VerifierFault", "score", "score_batch"]

Diff = str | bytes


def score(oracle: Diff, predicted: Diff, instruction: str = "", env: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Returns the content of reward-details.json.

    `env` holds the R2E_W_* and judge settings. The process's own environment is not read, so no judge is called
    unless `env` configures one. Raises VerifierFault for a bad weight or an empty oracle.
    """
    gold, guess = tidied(_bytes(oracle)), tidied(_bytes(predicted))
    details = diff_reward.score(gold, guess, instruction, env)
    if len(guess) > MAX_PATCH_BYTES:
        return {**details, "patch_status": "too_large"}
    is_valid = details["components"]["format_valid"] == 1 or Patch(guess).valid  # comments alone score as no patch
    if problem := problem_with(guess, is_valid):
        return {**details, "patch_status": "malformed", "patch_problem": problem}
    return {**details, "patch_status": "ok" if guess.strip() else "empty"}


def score_batch(
    pairs: Iterable[tuple[Diff, Diff] | tuple[Diff, Diff, str]], env: Mapping[str, str] | None = None, threads: int = 1
) -> list[dict[str, Any]]:
    """Scores each (oracle, predicted) or (oracle, predicted, instruction). Threads overlap judge calls."""

    def one(pair: Any) -> dict[str, Any]:
        return score(pair[0], pair[1], "".join(pair[2:]), env)

    if threads == 1:
        return list(map(one, pairs))
    from concurrent.futures import ThreadPoolExecutor  # it would add a third to the time of `r2e score`

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one, pairs))


def _bytes(diff: Diff) -> bytes:
    return diff if isinstance(diff, bytes) else diff.encode(errors="replace")
