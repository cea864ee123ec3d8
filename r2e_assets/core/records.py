"""The records that several layers share: settings, recipes, trials and verdicts."""

import gzip
import json
from collections.abc import Container, Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, StringConstraints, ValidationError
from pydantic_core import to_json

from r2e_assets.core.errors import Damaged
from verifier.main import guards_among

ABSENT = "000000"  # git's mode for a path that one side of a change lacks

Network = Literal["allowlist", "no-network", "offline", "open"]
RewardKind = Literal["diff", "graded", "binary"]
ImageName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w./:@-]*$")]
Package = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9.+-]*$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
OneLine = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]*$")]
# JSON holds these as Latin-1, which gives every byte a character of its own.
Bytes = Annotated[
    bytes,
    PlainValidator(lambda value: value if isinstance(value, bytes) else str(value).encode("latin-1")),
    PlainSerializer(lambda value: value.decode("latin-1"), return_type=str, when_used="json"),
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def from_file(cls, path: Path, remedy: str) -> Self:
        """Reads a stored record. `remedy` tells the user what to do if the file is damaged."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise Damaged(path, remedy) from None


def in_one_line(error: ValidationError) -> str:
    """Words a validation error as one line."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors())


class Source(Record):
    name: str  # owner/name: the partition key, and the `repo` column
    location: str  # a URL without credentials, or an absolute path
    site: str = ""  # the forge's web address, when the repository has one
    project: str = ""  # its path there
    is_named_by_user: bool = False
    # These tell a clone that has no origin from an unrelated one in a folder of the same name.
    first_commit: str = ""
    last_commit: str = ""

    @property
    def slug(self) -> str:
        return self.name.replace("/", "__")

    @property
    def is_local(self) -> bool:
        return self.location.startswith("/")


class Override(Record):
    """What a repository needs beyond what it declares."""

    base_image: ImageName | None = None
    version: Annotated[str, StringConstraints(pattern=r"^\d+(\.\d+)*$")] | None = None
    system_packages: tuple[Package, ...] = ()
    requirements: tuple[OneLine, ...] = ()
    env: dict[Variable, OneLine] = Field(default_factory=dict)
    install: str = ""
    test: str = ""
    protect: tuple[str, ...] = ()


class Settings(BaseModel):
    """What the user chose for a run. The CLI's flags and Dagster's run config both give this."""

    options: dict[str, Any] = Field(default={}, description="Pipeline options, such as limit, since and until.")
    ref: str = Field(default="HEAD", description="The branch, tag or commit whose history is read.")
    sandbox: Literal["auto", "docker", "bubblewrap"] = Field(default="auto", description="What runs the tasks.")
    network: Network = Field(default="allowlist", description="The network policy that is written into each task.")
    out: str = Field(default="", description="The dataset's folder. The default is R2E_HOME/dataset.")
    jobs: int = Field(default=0, ge=0, description="Items worked on at once. The default is one a core.")
    workers: int = Field(default=1, ge=1, description="How many of Dagster's runs share the partition's work.")
    override: str = Field(default="", description="A TOML file. The default is R2E_HOME/overrides/OWNER__NAME.toml.")
    llm: str = Field(default="", description="PROVIDER/MODEL. Without it no model is called.")
    llm_endpoint: str = Field(default="", description="An OpenAI-compatible server.")
    max_spend_usd: float = Field(default=5.0, ge=0, description="The most that one command or backfill may spend.")
    hub: str = Field(default="", description="OWNER/NAME of a Hugging Face dataset to publish to as well.")
    public: bool = Field(default=False, description="Make a new Hub dataset public.")
    publish_private_source: bool = Field(default=False, description="Let a private repository's tasks go public.")


class Plan(Record):
    """A partition's settings as its first stage resolved them. The later stages follow it."""

    source: Source
    partition_repo: str  # the repository as the partition key spells it
    pipeline: str
    settings: Settings
    override: Override = Override()
    head: str
    public: bool
    license: str = ""


class Recipe(Record):
    """An environment. It gives both the Dockerfile and the bubblewrap image."""

    runtime: str = "python"
    version: str = ""  # empty when any will do
    image: ImageName = "python:3.12-slim"
    system_packages: tuple[Package, ...] = ()
    tools: str = ""  # lines that the Dockerfile runs as root on the programs that bubblewrap takes from the host
    env: dict[Variable, OneLine] = Field(default_factory=dict)
    path: tuple[OneLine, ...] = ()
    files: dict[str, str] = Field(default_factory=dict)  # locks, put in /opt/env/deps
    install: str = ""  # fills /opt/env, which sibling tasks share
    build: str = ""  # runs in /workspace, and may fill /opt/r2e/project


class Splice(Record):
    """Text that takes the place of a range of bytes in a file."""

    start: int
    end: int
    text: str

    @classmethod
    def of(cls, start: int, end: int, text: str) -> Self:
        return cls(start=start, end=end, text=text)


def spliced(text: bytes, edits: Iterable[Splice]) -> bytes:
    """Returns the text with the edits made. One that is inside another has no effect."""
    pieces, at = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if edit.start >= at:
            pieces += [text[at : edit.start], edit.text.encode()]
            at = edit.end
    return b"".join([*pieces, text[at:]])


class Probe(Record):
    """What a run does differently, to gather evidence. A runner does those that it can."""

    alone: tuple[str, ...] = ()  # only these tests run, each in a process of its own
    elsewhere: bool = False  # the tests see another date, host name and number of processors
    coverage: bool = False
    # By path: the coverage is of these lines alone or, if none is given, of each line of the file's functions.
    lines: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    most_failures: int = 0  # the run ends once so many test functions have failed, or one has hung
    stops_early: bool = False  # the run ends at the first graded test that fails, or decoy that passes
    records_values: bool = False  # the tests may call the recorder of languages/reproducing.py
    explains: bool = False  # a failed assertion shows its values


class TestConfig(Record):
    """A task's tests/config.json."""

    __test__ = False

    runner: str
    command: str = ""  # empty for the runner's own
    rebuild: str = ""
    needs: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # empty for the whole suite
    hidden: dict[str, str] = Field(default_factory=dict)  # path to git mode
    # From a source file's path to the hidden tests that belong inside it. None if the language keeps no tests there.
    inline: dict[str, str] | None = None
    inline_runner: str = ""  # the runner whose code puts those back
    # A patch's changes are discarded in the files that these two patterns or the globs in `protect` match.
    test_paths: str = ""
    setting_paths: str = ""
    protect: tuple[str, ...] = ()
    source: tuple[str, ...] = ()  # globs for what is source, though by its path it would be a test or data
    may_rewrite: tuple[str, ...] = ()  # protected files, and parts of the runner, that the tests themselves change
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    suite: Bytes = b""  # gzipped JSON, which siblings share. All its tests but the fail-to-pass ones are guards too
    deselect: tuple[str, ...] = ()
    only: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # for some targets, the functions that run
    # Each fail-to-pass test is replaced by copies of it. All have a mark in their names, and one is the real test.
    twins: dict[str, tuple[Splice, ...]] = Field(default_factory=dict)
    twin_marks: tuple[str, ...] = ()
    real_ids: dict[str, str] = Field(default_factory=dict)  # from a real copy's id to the test's own
    # The copies that must fail. One that unfixed code could pass has its real test's id: the two may not both pass.
    decoys: dict[str, str] = Field(default_factory=dict)
    # The start patch put a fault into code that passed these very tests, and took some of them out of their files.
    is_seeded: bool = False
    put_back: dict[str, tuple[Splice, ...]] = Field(default_factory=dict)  # those tests
    # By file, the functions of the fail-to-pass tests, if they run first and by themselves. Only they have twins then.
    first: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    probe: Probe | None = None
    timeout_sec: int = 600
    test_timeout_sec: int = 30
    memory_mb: int = 4096

    def without_twins(self) -> Self:
        return self.replace(twins={}, twin_marks=(), real_ids={}, decoys={})

    @property
    def guards(self) -> tuple[str, ...]:
        """Returns every pass-to-pass test."""
        return (*self.pass_to_pass, *guards_among(unpacked(self.suite) if self.suite else [], self.fail_to_pass))

    def without(self, tests: Container[str]) -> Self:
        """Returns settings in which these tests decide nothing."""
        return self.replace(
            fail_to_pass=tuple(test for test in self.fail_to_pass if test not in tests),
            pass_to_pass=tuple(test for test in self.pass_to_pass if test not in tests),
            suite=self.suite and packed([test for test in unpacked(self.suite) if test not in tests]),
        )

    def as_json(self, indent: int | None = None, exclude: Iterable[str] = ()) -> bytes:
        return self.model_dump_json(indent=indent, exclude={"suite", *exclude}).encode()


def packed(value: object) -> bytes:
    return gzip.compress(to_json(value), 6)


def unpacked(data: bytes) -> Any:
    return json.loads(gzip.decompress(data))


class Instruction(Record):
    text: str
    source: str
    stripped: dict[str, int] = Field(default_factory=dict)  # kind of leak to how many


class ChangedFile(Record):
    path: str
    old_mode: str
    mode: str


class Trial(Record):
    """One graded attempt at a task. It has a reward or an error, never both."""

    id: str
    agent: str
    sandbox: str
    started_at: datetime
    seconds: float
    reward: float | None = None
    error: str | None = None
    details: dict[str, Any] | None = None
    tests: dict[str, str] = Field(default_factory=dict)
    model: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    patch: Bytes | None = None  # None for the oracle and the no-op, whose work the task itself shows
    note: str = ""
    log: str = ""


class Check(Record):
    """One named thing that must hold of a task."""

    name: str
    passed: bool
    value: float | None = None  # the reward that was seen, for a check that runs a trial


class Verdict(Record):
    """What the gate found on one revision of a task."""

    sandbox: str
    checks: tuple[Check, ...]
    reason: str = ""  # why the first check that failed did so
    log: str = ""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)
