"""The cheap filters that a change from history must pass before any test is run."""

from collections.abc import Iterable
from typing import Any

from r2e_assets.context import Context
from r2e_assets.context.options import GradedOptions
from r2e_assets.core.errors import Skip
from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.curation.chores import chore
from r2e_assets.evidence.real_changes import code_paths, inline_changes, test_paths
from r2e_assets.git.mirror import MAX_TREE_BYTES, SUBMODULE
from verifier.patch import Patch
from verifier.paths import is_docs

MAX_FILE_BYTES = 16 << 20
MAX_DIFF_BYTES = 4 << 20
MAX_DIFF_LINES = 10_000


def screen_graded(context: Context[GradedOptions], item: HistoryItem) -> str:
    """Keeps a change to both source and tests. Returns its fingerprint."""
    check_shape(item)
    code, inline = code_paths(context, item), inline_changes(context, item)
    if not inline.changes_source:
        raise Skip("no_source_change")
    if not test_paths(context, item) and not inline.added_lines:
        raise Skip("no_test_change")
    if len(code) > context.options.max_source_files:
        raise Skip("too_many_source_files")
    return fingerprint(checked_diff(context, item, code))


def check_shape(item: HistoryItem) -> None:
    """Applies the filters that need only the message and the list of files."""
    if not item.base:
        raise Skip("root_commit")
    if reason := chore(item.title, item.body):
        raise Skip(reason)
    if not item.files:
        raise Skip("empty_diff")
    if any(SUBMODULE in (file.old_mode, file.mode) for file in item.files):
        raise Skip("submodule_change")
    if any("\ufffd" in path or "\n" in path for path in item.paths):
        raise Skip("unsupported_path", "a file name is not UTF-8, or holds a line break")


def checked_diff(context: Context[Any], item: HistoryItem, paths: Iterable[str] = ()) -> Patch:
    """Returns the change's diff, if it and the tree that it applies to are within the limits."""
    sizes = context.mirror.sizes(f"{commit}:{path}" for commit in (item.base, item.head) for path in item.paths)
    if max(sizes) > MAX_FILE_BYTES or sum(sizes) > 8 * MAX_FILE_BYTES:
        raise Skip("diff_too_large", f"a changed file is over {MAX_FILE_BYTES >> 20} MB")
    data = context.mirror.diff(item.base, item.head, paths)
    if len(data) > MAX_DIFF_BYTES or len((patch := Patch(data)).changed) > MAX_DIFF_LINES:
        raise Skip("diff_too_large", f"over {MAX_DIFF_BYTES >> 20} MB or {MAX_DIFF_LINES} changed lines")
    if any(line[1:].startswith(b"oid sha256:") for line in patch.changed):
        raise Skip("lfs_change", "git holds only a pointer to the file")
    if context.tree(item.base).is_too_large:
        raise Skip("tree_too_large", f"its base has over {MAX_TREE_BYTES >> 30} GB of files, which is the limit")
    return patch


def fingerprint(patch: Patch) -> str:
    """Returns a key that is equal for the same change to the code, wherever it lands and whatever the docs say."""
    code = [file for file in patch.files if not is_docs(file.path.decode())]
    return digest([b"\n".join([file.path, *(file.changed or file.text)]).hex() for file in code])
