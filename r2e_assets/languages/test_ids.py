"""What can be read from a test's id."""

import re
from collections.abc import Iterable

from r2e_assets.core.records import TestConfig


class TestIds:
    """Reads ids of the form PLACE::NAME, with a case in brackets at the end. A language's runner may know more."""

    __test__ = False

    declaration = "def|class|func|fn"  # the keywords that come before a test's name in its source
    names_are_in_source = False  # every test's name is written in its file, so a diff shows which tests it touches
    are_made_at_run_time = True  # code can make a test, as for each row of a table
    can_run_alone = False  # the runner's probe can give each test a process of its own
    can_leave_out = False  # the runner can skip single tests, and reports tests in the order that they ran

    def function(self, test: str) -> str:
        """Returns the id without its case. The cases of one function are unstable together."""
        return test.partition("[")[0]

    def names(self, test: str) -> list[str]:
        """Returns the names in the id that come after its place, such as a class and its method."""
        return [name for name in re.split("::|/", self.function(test).partition("::")[2]) if name]

    def picked_by(self, test: str) -> str:
        """Returns the name under which `TestConfig.only` lists it. A runner that cannot pick tests runs their files."""
        return test.partition("::")[2]

    def run_with(self, path: str) -> str:
        """Is the same for the test files that are built together, so that to run one costs as much as to run all."""
        return path

    def file(self, test: str) -> str | None:
        """Returns the file that holds the test, if the runner may find tests in files that the agent can edit."""
        return None

    def is_an_example(self, test: str) -> bool:
        """Tells whether the test is a part of the source's documentation."""
        return False

    def narrowed(self, config: TestConfig, tests: Iterable[str]) -> TestConfig:
        """Returns settings that run these tests, and as few others as the runner can."""
        return config
