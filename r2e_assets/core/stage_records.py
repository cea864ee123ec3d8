"""The records that pass between the stages. Each stage takes one type and gives the next.

raw_prs                 a SourceItem, of the pipeline's own subtype
filtered_candidates     Candidate
stripped_instructions   Described
the last three          BuiltTask
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from r2e_assets.core.records import Bytes, ChangedFile, Instruction, Recipe, Record, TestConfig

STAGES = (
    "raw_prs",
    "filtered_candidates",
    "stripped_instructions",
    "built_task_dirs",
    "oracle_trial_results",
    "published_dataset",
)


class Label(Record):
    """How an item is known in the funnel, at any stage."""

    key: str  # the last part of its task's id
    title: str
    url: str = ""
    base: str  # the commit that the agent's workspace comes from; empty if there is none
    head: str  # the commit that the item is about


class SourceItem(Label):
    """One thing that a source offers."""

    date: datetime
    facts: dict[str, Any] = Field(default_factory=dict)  # these go into the task's metadata


class HistoryItem(SourceItem):
    """A real change from `base` to `head`: a PR, a commit, or the fix that an advisory names."""

    body: str = ""
    is_merge: bool = False
    files: tuple[ChangedFile, ...] = ()
    texts: dict[str, str] = Field(default_factory=dict)  # from a forge or an advisory, by source

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]


class Change(Record):
    """What a task asks for. The agent starts from the base with `start` applied, and `gold` solves the task."""

    start: Bytes = b""
    gold: Bytes
    hidden: dict[str, Bytes] = Field(default_factory=dict)
    has_siblings: bool = False  # many tasks have this base, so they share its image


class Proof(Record):
    """What proving an item gives: a change, and the recipe of its environment."""

    change: Change
    recipe: Recipe
    facts: dict[str, Any] = Field(default_factory=dict)  # these go into the task's metadata
    fingerprint: str = ""  # for items that can be seen to be duplicates only once they are proved


class Survivor(Record):
    """A wrong fix that scores 1."""

    operator: str
    path: str
    line: int  # of the file with the gold patch
    diff: str  # from the gold patch's lines to its own


class Strength(Record):
    variants: int  # the wrong fixes that were graded
    survivors: tuple[Survivor, ...] = ()

    @property
    def value(self) -> float:
        return round(1 - len(self.survivors) / self.variants, 6)


class Symptom(Record):
    """What goes wrong without the fix, as it was seen. With `code` it is a reproduction, which passes with the fix."""

    now: str
    code: str = ""
    path: str = ""  # where the code is to be saved
    places: tuple[str, ...] = ()  # the lines of the changed files that its failure names, in order, as PATH:LINE


class TestedProof(Proof):
    """The proof of a change that tests grade."""

    __test__ = False

    language: str
    tests: TestConfig
    unstable: dict[str, str] = Field(default_factory=dict)  # from a test's id to why it is left out
    strength: Strength | None = None
    symptoms: tuple[Symptom, ...] = ()


class WrittenProof(TestedProof):
    """The proof of a change whose problem statement is written along with its tests."""

    instruction: Instruction


class Candidate[ItemT: SourceItem, ProofT: Proof](Record):
    item: ItemT
    proof: ProofT


class Described[ItemT: SourceItem, ProofT: Proof](Record):
    item: ItemT
    proof: ProofT
    instruction: Instruction


class BuiltTask(Label):
    """One revision of a task, whose folder is in R2E_HOME."""

    id: str
    content_hash: str


class Dropped(Record):
    """Why a stage did not keep an item."""

    status: Literal["skipped", "error"] = "skipped"
    reason: str
    detail: str = ""
    log: str = ""
    is_conclusive: bool = True  # only then may it remove a task that was published before
