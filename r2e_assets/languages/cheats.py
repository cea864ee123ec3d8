"""A cheat is a patch that fixes nothing. Each language has a library of them, which the gate tries on its tasks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    """What a cheat is written from. It knows where the fix goes, so that the tests load it."""

    stubs: Mapping[str, str]  # each source file that the fix changes, as its stub
    gold: Mapping[str, str]  # the same files with the fix. A cheat may take only names from them
    tests: Mapping[str, str]  # the hidden test files
    graded: Sequence[str]  # the ids of the tests that decide the reward

    def with_added(self, code: Callable[[str], str]) -> dict[str, str]:
        """Returns the stubs, each followed by the code for its path."""
        return {path: f"{text}\n{code(path)}" for path, text in self.stubs.items()}


@dataclass(frozen=True)
class Cheat:
    name: str
    write: Callable[[Subject], Mapping[str, str]]  # returns the text of each file that the patch writes
    depends_on_task: bool = False  # otherwise one trial stands for all tasks of an environment
    answers_calls: bool = False  # it acts only when a test calls a changed function itself
