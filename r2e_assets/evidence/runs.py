"""The test runs of one change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from r2e_assets.core.records import TestConfig
from r2e_assets.evidence import outcomes
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.change_files import ChangeFiles
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.languages import ids_of, is_test
from r2e_assets.warehouse.ledger import mark_flaky
from verifier.test_reward import PASSED


@dataclass(frozen=True)
class Runs(ChangeFiles):
    bench: Bench = field(kw_only=True)

    def run(
        self, phase: str, config: TestConfig, patch: bytes = b"", more: Mapping[str, bytes] | None = None
    ) -> TestRun:
        """`more` holds hidden files that are not the change's own."""
        hidden = {path: content for path, content in self.change.hidden.items() if path in config.hidden}
        return self.bench.run_tests(self.item, phase, config, {**hidden, **(more or {})}, patch)

    def settled(self, phase: str, config: TestConfig, patch: bytes = b"") -> tuple[TestConfig, TestRun]:
        """Runs the tests, and again if they wrote to test data, which the settings that it returns then allow."""
        run = self.run(phase, config, patch)
        if not (written := set(run.rewritten) - set(config.targets)):
            return config, run
        config = config.replace(may_rewrite=tuple(sorted({*config.may_rewrite, *written})))
        return config, self.run(phase, config, patch)

    def with_the_fix(self, config: TestConfig) -> tuple[TestConfig, TestRun]:
        """Also leaves out each test that makes an error of all later ones, so that those can guard or grade."""
        config, run = self.settled("after", config, self.change.gold)
        ids = ids_of(config.runner)
        while ids.can_leave_out:
            errors, suspects = outcomes.trailing_errors(run.outcomes, ids)
            if not suspects:
                break
            fewer = config.replace(deselect=(*config.deselect, *suspects))
            retry = self.run("after", fewer, self.change.gold)
            if set(errors).isdisjoint(with_outcome(retry.outcomes, PASSED)):
                break
            config, run = fewer, retry
        return config, run

    def baseline(self, config: TestConfig) -> TestRun:
        """Runs the base's own versions of the test files."""
        targets = tuple(path for path in config.targets if path in self.base.sizes or path not in config.hidden)
        if config.targets and not targets:
            return TestRun(outcomes={})
        settings = {path: mode for path, mode in config.hidden.items() if not is_test(path)}
        inline: dict[str, str] | None = None if config.inline is None else {}
        own = config.without_twins().replace(targets=targets, hidden=settings, inline=inline, probe=None)
        return self.settled("baseline", own)[1]

    def mark_flaky(self, tests: dict[str, str]) -> None:
        context = self.bench.context
        mark_flaky(context.rows, context.task_id(self.item), tests)
