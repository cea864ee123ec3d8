"""Decides whether frozen calls pin a function down, and chooses the examples among them."""

from collections import Counter

from r2e_assets.core.errors import Skip
from r2e_assets.pipelines.equivalence_tests.frozen import Frozen

MIN_CALLS = 20
MIN_UNCOMMON = 5  # calls whose outcome is not the commonest
MIN_MUTANTS = 2
MAX_UNSTEADY_SHARE = 0.1
_MIN_EXAMPLES, _MAX_EXAMPLES = 5, 15
_MAX_EXAMPLE_CHARS = 400


def check_strength(result: Frozen, lazy: int, recorded: set[str], min_killed: float) -> dict[str, int]:
    """Returns the counts for the task's metadata, or raises Skip. The first `lazy` mutants do no work."""
    calls = len(result.outcomes)
    if result.unsteady > MAX_UNSTEADY_SHARE * (calls + result.unsteady):
        raise Skip("not_deterministic", "it depends on chance, the clock, the machine or earlier calls")
    # The repository's tests show the recorded calls' results, so those alone could be learned by heart.
    unseen = Counter(outcome for call, outcome in result.outcomes.items() if call not in recorded)
    if unseen.total() < MIN_CALLS:
        raise Skip("too_few_calls", f"{unseen.total()} new calls have an outcome that can be frozen")
    if unseen.total() - max(unseen.values()) < MIN_UNCOMMON or "" in result.killers[:lazy]:
        raise Skip("constant_passes", "a constant or an argument is the result of nearly every call")
    survived = [not call for call in result.killers[lazy:] if call is not None]
    if len(survived) < MIN_MUTANTS or survived.count(False) < min_killed * len(survived):
        raise Skip("mutants_survive", f"{sum(survived)} of {len(survived)}")
    return {"calls": calls, "mutants": len(survived), "mutants_killed": survived.count(False)}


def examples(result: Frozen) -> list[tuple[str, str]]:
    """The calls that catch mutants show what a careful reader could still get wrong. Each error is shown too."""
    short = {call: text for call, text in result.outcomes.items() if len(call + text) <= _MAX_EXAMPLE_CHARS}
    one_each = {text: call for call, text in reversed(short.items())}
    errors = [call for text, call in one_each.items() if text.startswith("raises")]
    chosen = dict.fromkeys(call for call in (*errors, *result.killers) if call and call in short)
    chosen |= dict.fromkeys([call for call in short if one_each[short[call]] == call][:_MIN_EXAMPLES])
    return [(call, short[call]) for call in short if call in list(chosen)[:_MAX_EXAMPLES]]
