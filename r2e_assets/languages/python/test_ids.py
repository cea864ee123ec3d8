"""pytest's ids, such as tests/test_a.py::TestB::test_c[case]."""

from collections import defaultdict
from collections.abc import Iterable

from r2e_assets.core.records import TestConfig
from r2e_assets.languages.test_ids import TestIds


class PytestIds(TestIds):
    declaration = "async def|def|class"
    names_are_in_source = True
    can_run_alone = True
    can_leave_out = True

    def picked_by(self, test: str) -> str:
        return self.function(test).partition("::")[2]

    def file(self, test: str) -> str:
        return test.partition("::")[0]

    def narrowed(self, config: TestConfig, tests: Iterable[str]) -> TestConfig:
        functions = defaultdict(set)
        for test in tests:
            functions[self.file(test)].add(self.picked_by(test))
        if not functions or not all(path.endswith(".py") and all(names) for path, names in functions.items()):
            return config
        only = {path: tuple(sorted(functions[path])) for path in sorted(functions)}
        return config.replace(targets=tuple(only), only=only)
