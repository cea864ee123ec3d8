"""The files of one change: its source before and after, the patches that derive from those, and its tests."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from r2e_assets.context import Context
from r2e_assets.core.records import TestConfig
from r2e_assets.core.stage_records import Change, SourceItem
from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.evidence.variants import Edited
from r2e_assets.git.mirror import Tree
from r2e_assets.git.patches import patch_between
from r2e_assets.languages import language_of, language_of_file, nodes
from r2e_assets.languages.cheats import Subject
from r2e_assets.languages.syntax import text_of
from r2e_assets.languages.test_syntax import Declared
from verifier.patch import Patch
from verifier.paths import is_docs


@dataclass(frozen=True)
class ChangeFiles:
    context: Context[Any]
    item: SourceItem
    change: Change
    written: Mapping[str, bytes] = field(default_factory=dict)  # the gold patch's files, if no commit holds them

    @property
    def base(self) -> Tree:
        return self.context.tree(self.item.base)

    @property
    def head(self) -> Tree:
        return self.context.tree(self.item.head)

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
        return self.patch(self._stubs)

    def patch(self, files: Mapping[str, str]) -> bytes:
        """Returns the patch that gives the base these source files."""
        home, old = self.context.home, self._sides[0]
        changed = {path: text for path, text in files.items() if path not in old or text != _decoded(old[path])}
        modes = {path: self.base.entries[path].mode if path in old else "100644" for path in changed}
        return b"".join(
            patch_between(home, path, old.get(path), changed[path].encode(), modes[path]) for path in changed
        )

    def subject(self, config: TestConfig) -> Subject:
        gold = {path: _decoded(self._sides[1][path]) for path in self._stubs}
        return Subject(self._stubs, gold, {}, config.fail_to_pass)

    @cached_property
    def source_words(self) -> set[str]:
        """Returns the words, in lower case, of the strings in the files that the fix changes."""
        texts = (_decoded(text) for text in self._sides[1].values())
        strings = (found for text in texts for found in re.findall(r"""(["'])([^"'\n]{1,80})\1""", text))
        return {word for _, string in strings for word in re.findall(r"[a-z]+", string.lower())}

    @cached_property
    def _stubs(self) -> dict[str, str]:
        old, new = self._sides
        return {
            path: language.stub(path, _decoded(old.get(path, b"")), _decoded(text))
            for path, text in new.items()
            if (language := language_of_file(path)).suffixes
        }

    @cached_property
    def edited(self) -> list[Edited]:
        """Returns the text files that the gold patch changes or adds, but for docs."""
        old, new = self._sides
        return [Edited(path, old.get(path, b""), text) for path, text in new.items() if b"\0" not in text]

    def gold_with(self, files: Mapping[str, bytes]) -> bytes:
        """Returns the gold patch, followed by one that gives some of its files another text."""
        home, new = self.context.home, self._sides[1]
        patches = (patch_between(home, path, new[path], text) for path, text in files.items() if text != new[path])
        return self.change.gold + b"".join(patches)

    @cached_property
    def _sides(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        read, paths = self.context.mirror.read, self.source_paths
        return read(self.base.commit, paths), dict(self.written) or read(self.head.commit, paths)

    def declared(self, config: TestConfig, tests: Collection[str]) -> list[HiddenTest]:
        """Finds these tests in their files. Where a name is made at run time, the tests on new lines stand for it."""
        syntax_of = language_of(config.runner).test_syntax
        texts = self.test_texts(config, tests) if syntax_of else {}
        old, found = self.base.texts(texts), []
        files = [
            TestFile.of(path, text, old.get(path, ""), syntax_of(path)) for path, text in texts.items() if syntax_of
        ]
        owners = {test: [each for file in files if (each := declaring(test, file.path, file.tests))] for test in tests}
        for file in files:
            ids = {each: [test for test in tests if each in owners[test]] for each in file.tests}
            own = [each for each in file.tests if ids[each] or (not all(owners.values()) and file.is_new(each.node))]
            innermost = (each for each in own if not any(each.start < other.start < each.end for other in own))
            found += [HiddenTest(file, each, ids[each]) for each in innermost]
        return found

    def test_texts(self, config: TestConfig, tests: Iterable[str]) -> dict[str, bytes]:
        """Returns the text, as the verifier will have it, of the files that these tests may be in."""
        named = {path for test in tests if (path := test.partition("::")[0]) in self.base.sizes}
        paths = sorted({*config.targets, *config.hidden, *(config.inline or ()), *named})
        texts = self.context.mirror.read(self.base.commit, (path for path in paths if path not in config.hidden))
        texts |= {path: text for path, text in self.change.hidden.items() if config.hidden.get(path) != "120000"}
        texts |= {path: text.encode() for path, text in (config.inline or {}).items()}
        return {
            path: text
            for path in paths
            if (text := texts.get(path))
            and text.decode(errors="replace").encode() == text
            and language_of_file(path).holds_tests(path, text.decode())
        }


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace")


def declaring(test: str, path: str, declared: Collection[Declared]) -> Declared | None:
    """Returns the innermost of a file's tests whose name is in the id, unless a namesake fits as well."""
    place = test.partition("::")[0]
    if place.endswith(language_of_file(path).suffixes) and place.rpartition("/")[2] != path.rpartition("/")[2]:
        return None
    ends = {}
    for each in declared:
        if each.name in test and (found := re.search(rf"(::| > ){re.escape(each.name)}(?=$|[\[/]| > |::)", test)):
            owner = each.node.parent and each.node.parent.parent
            above = owner and owner.child_by_field_name("name")
            ends[each] = (found.end(), not above or (above.text or b"").decode() in test, _fit(each, test))
    highest = max(ends.values(), default=None)
    best = [each for each in ends if ends[each] == highest]
    return best[0] if len(best) == 1 else None


def _fit(declared: Declared, test: str) -> tuple[bool, int]:
    """Tells how well the id matches the titles of the groups around a test, such as `describe("title", ...)`."""
    calls = (each for each in nodes.ancestors(declared.node) if each.type in nodes.CALLS)
    titles = [text_of(each)[1:-1] for call in calls for each in nodes.arguments(call)[:1] if each.type == "string"]
    groups = test.rpartition(declared.name)[0]
    return all(title in groups for title in titles), sum(len(title) for title in titles if title in groups)
