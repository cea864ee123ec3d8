"""What a pipeline is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from r2e_assets.context import Context
from r2e_assets.context.options import Options
from r2e_assets.core.records import Instruction, RewardKind
from r2e_assets.core.stage_records import Proof, SourceItem, WrittenProof
from r2e_assets.core.work import attempt, singly

type Proofs[ProofT] = Iterable[ProofT | Exception]


@dataclass(frozen=True)
class Pipeline[ItemT: SourceItem, PreparedT, ProofT: Proof]:
    """A step drops an item by raising Skip. The stages do the looping, caching, building and recording."""

    name: str
    description: str
    options: type[Options]
    reward: RewardKind
    item_type: type[ItemT]
    proof_type: type[ProofT]
    # Lists the items, newest first. It may raise NotApplicable.
    source: Callable[[Context[Any]], list[ItemT]]
    # Applies the cheap filters. It returns a fingerprint that is equal for duplicates, or an empty one.
    screen: Callable[[Context[Any], ItemT], str]
    # Does what the items have in common, once in a run, and only if some of them are still to be proved.
    prepare: Callable[[Context[Any], Sequence[ItemT]], PreparedT]
    # Proves one batch. For each item in turn it yields the proof, or the exception that stopped that item alone.
    prove: Callable[[Context[Any], PreparedT, Sequence[ItemT]], Proofs[ProofT]]
    instruct: Callable[[Context[Any], ItemT, ProofT], Instruction]
    # Groups the items that are to be proved. Batches run side by side, and a proof must not depend on its batch.
    batches: Callable[[Sequence[ItemT]], Iterable[Sequence[ItemT]]] = field(default=singly)
    needs_model: bool = False


AnyPipeline = Pipeline[Any, Any, Any]


def prepare_nothing(context: Context[Any], items: Sequence[SourceItem]) -> None:
    """Stands for `prepare` in a pipeline whose items have nothing in common."""


@dataclass(frozen=True)
class OneAtATime[ItemT: SourceItem, ProofT: Proof]:
    """Makes a pipeline's `prove` from a function of one item."""

    prove: Callable[[Context[Any], ItemT], ProofT]

    def __call__(self, context: Context[Any], prepared: None, items: Sequence[ItemT]) -> Proofs[ProofT]:
        return (attempt(self.prove, context, item) for item in items)


def written_instruction(context: Context[Any], item: SourceItem, proof: WrittenProof) -> Instruction:
    """Stands for `instruct` in a pipeline that writes the problem statement along with the tests."""
    return proof.instruction
