"""pytest's ids, such as tests/test_a.py::TestB::test_c[case]."""

from r2e_assets.languages.test_ids import TestIds


class PytestIds(TestIds):
    declaration = "async def|def|class"
    names_are_in_source = True
    can_run_alone = True
    can_leave_out = True

    def file(self, test: str) -> str:
        return test.partition("::")[0]
