"""Decides whether frozen calls pin a function down, and chooses the examples among them."""

from collections import Counter

from r2e_assets.core.errors import Skip
from r2e_assets.core.stage_records import Strength, Survivor
from r2e_assets.pipelines.equivalence_tests.frozen import Frozen

MIN_CALLS = 20
MIN_UNCOMMON = 5  # calls whose outcome is not the commonest
MIN_MUTANTS = 2
MAX_UNSTEADY_SHARE = 0.1
_MIN_EXAMPLES, _MAX_EXAMPLES = 5, 15
_MAX_EXAMPLE_CHARS = 400


def checked_strength(result: Frozen, mutants: list[Survivor], recorded: set[str], min_killed: float) -> Strength:
    """Raises Skip if it is too low. The versions that were tried before the `mutants` do no work."""
    calls, lazy = len(result.outcomes), len(result.killers) - len(mutants)
    if result.unsteady > MAX_UNSTEADY_SHARE * (calls + result.unsteady):
        raise Skip("not_deterministic", "it depends on chance, the clock, the machine or earlier calls")
    # The repository's tests show the recorded calls' results, so those alone could be learned by heart.
    unseen = Counter(outcome for call, outcome in result.outcomes.items() if call not in recorded)
    if unseen.total() < MIN_CALLS:
        raise Skip("too_few_calls", f"{unseen.total()} new calls have an outcome that can be frozen")
    if unseen.total() - max(unseen.values()) < MIN_UNCOMMON or "" in result.killers[:lazy]:
        raise Skip("constant_passes", "a constant or an argument is the result of nearly every call")
    killers = result.killers[lazy:]
    survivors = tuple(mutant for mutant, killer in zip(mutants, killers, strict=True) if killer == "")
    strength = Strength(variants=len(killers) - killers.count(None), survivors=survivors)
    if strength.variants < MIN_MUTANTS or strength.value < min_killed:
        raise Skip("mutants_survive", f"{len(survivors)} of {strength.variants}")
    return strength


def examples(result: Frozen) -> list[tuple[str, str]]:
    """The calls that catch mutants show what a careful reader could still get wrong. Each error is shown too."""
    short = {call: text for call, text in result.outcomes.items() if len(call + text) <= _MAX_EXAMPLE_CHARS}
    one_each = {text: call for call, text in reversed(short.items())}
    errors = [call for text, call in one_each.items() if text.startswith("raises")]
    chosen = dict.fromkeys(call for call in (*errors, *result.killers) if call and call in short)
    chosen |= dict.fromkeys([call for call in short if one_each[short[call]] == call][:_MIN_EXAMPLES])
    return [(call, short[call]) for call in short if call in list(chosen)[:_MAX_EXAMPLES]]
