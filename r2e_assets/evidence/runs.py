"""The test runs of one change, and the files that they read."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from r2e_assets.core.records import TestConfig
from r2e_assets.core.stage_records import Change, SourceItem
from r2e_assets.evidence import outcomes
from r2e_assets.evidence.bench import Bench
from r2e_assets.evidence.outcomes import TestRun, with_outcome
from r2e_assets.git.mirror import Tree
from r2e_assets.git.patches import patch_between
from r2e_assets.languages import ids_of, is_test, language_of_file
from r2e_assets.languages.test_syntax import Declared
from r2e_assets.warehouse.ledger import mark_flaky
from verifier.patch import Patch
from verifier.paths import is_docs
from verifier.test_reward import PASSED


@dataclass(frozen=True)
class Runs:
    bench: Bench
    item: SourceItem
    change: Change

    def run(self, phase: str, config: TestConfig, patch: bytes = b"") -> TestRun:
        hidden = {path: content for path, content in self.change.hidden.items() if path in config.hidden}
        return self.bench.run_tests(self.item, phase, config, hidden, patch)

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

    @property
    def base(self) -> Tree:
        return self.bench.context.tree(self.item.base)

    @property
    def head(self) -> Tree:
        return self.bench.context.tree(self.item.head)

    @cached_property
    def source_paths(self) -> list[str]:
        """Returns the files that the gold patch changes, but for docs."""
        paths = (file.path.decode() for file in Patch(self.change.gold).files)
        return [path for path in paths if not is_docs(path)]

    @cached_property
    def added_words(self) -> set[str]:
        added = b"\n".join(line for line in Patch(self.change.gold).changed if line.startswith(b"+"))
        return set(re.findall(r"[A-Za-z]+|[0-9]+", added.decode(errors="replace")))

    @cached_property
    def stub(self) -> bytes:
        """Returns the patch that gives the base the fix's new files and names, and none of their behaviour."""
        old, new = (self.bench.context.mirror.read(tree.commit, self.source_paths) for tree in (self.base, self.head))
        patches = []
        for path, content in new.items():
            language, before = language_of_file(path), old.get(path, b"").decode(errors="replace")
            after = language.stub(path, before, content.decode(errors="replace"))
            if language.suffixes and (after != before or path not in old):
                mode = self.base.entries[path].mode if path in old else "100644"
                patches.append(patch_between(self.bench.context.home, path, old.get(path), after.encode(), mode))
        return b"".join(patches)

    def test_texts(self, config: TestConfig, tests: Iterable[str]) -> dict[str, bytes]:
        """Returns the text, as the verifier will have it, of the files that these tests may be in."""
        named = {path for test in tests if (path := test.partition("::")[0]) in self.base.sizes}
        paths = sorted({*config.targets, *config.hidden, *named})
        texts = self.bench.context.mirror.read(self.base.commit, (path for path in paths if path not in config.hidden))
        texts |= {path: text for path, text in self.change.hidden.items() if config.hidden.get(path) != "120000"}
        texts |= {path: text.encode() for path, text in (config.inline or {}).items()}
        return {
            path: text
            for path in paths
            if (text := texts.get(path))
            and text.decode(errors="replace").encode() == text
            and language_of_file(path).holds_tests(path, text.decode())
        }


def declaring(test: str, path: str, declared: Collection[Declared]) -> Declared | None:
    """Returns the innermost of a file's tests whose name is in the id."""
    place = test.partition("::")[0]
    if place.endswith(language_of_file(path).suffixes) and place.rpartition("/")[2] != path.rpartition("/")[2]:
        return None
    ends = {}
    for each in declared:
        if each.name in test and (found := re.search(rf"(::| > ){re.escape(each.name)}(?=$|[\[/]| > |::)", test)):
            owner = each.node.parent and each.node.parent.parent
            above = owner and owner.child_by_field_name("name")
            ends[each] = (found.end(), not above or (above.text or b"").decode() in test)
    return max(ends, key=ends.__getitem__, default=None)
