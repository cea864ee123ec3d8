"""The options that several pipelines have in common."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

from r2e_assets.core.records import Record
from r2e_assets.core.stage_records import SourceItem


class Options(Record):
    """These choose which items are examined. They have no effect on what becomes of one."""

    limit: int = Field(default=50, ge=1, description="How many of the newest items to examine.")


class DatedOptions(Options):
    since: date | None = Field(default=None, description="The first day, in UTC.")
    until: date | None = Field(default=None, description="The last day, in UTC.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is after until")
        return self

    def covers(self, item: SourceItem) -> bool:
        return (self.since or date.min) <= item.date.date() <= (self.until or date.max)


class StrengthOptions(Record):
    strength: bool = Field(default=True, description="Grade wrong fixes, and drop a task that a constant passes.")
    max_variants: int = Field(default=30, ge=1, description="The most wrong fixes that are graded for a task.")


class GuardOptions(StrengthOptions):
    p2p: Literal["covering", "touched", "full"] = Field(
        default="covering", description="Which tests guard against regressions."
    )
    p2p_budget_sec: int = Field(default=10, ge=1, description="The time that `covering` may add to a run of the tests.")
    validation_timeout_sec: int = Field(default=300, ge=1, description="The most that one run of the tests may take.")
    test_timeout_sec: int = Field(default=30, ge=1, description="The most that one test may take.")


class GradedOptions(DatedOptions, GuardOptions):
    max_source_files: int = Field(default=20, ge=1, description="A change to more source files is skipped.")


class SeededOptions(Options, GuardOptions):
    limit: int = Field(default=200, ge=1, description="How many candidates to examine, in the seed's order.")
    seed: int = Field(default=0, description="Decides the order of the candidates.")
    file_glob: str = Field(default="*", description="Only source files whose path matches are changed.")
    max_failing_tests: int = Field(default=40, ge=1, description="A fault that more test functions notice is skipped.")
    map_budget_sec: int = Field(default=600, ge=1, description="The time that runs of a slow suite's files may take.")


class SourceOptions(Options):
    file_glob: str = Field(default="*", description="Only source files whose path matches are used.")
    validation_timeout_sec: int = Field(default=300, ge=1, description="The most that one run of tests may take.")
    test_timeout_sec: int = Field(default=60, ge=1, description="The most that one hidden test may take.")
