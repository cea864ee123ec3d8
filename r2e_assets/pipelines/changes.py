"""What the pipelines that mine real changes share: the first filters, and the problem statement."""

from collections.abc import Collection, Iterable
from typing import Any

from r2e_assets.curation.chores import chore
from r2e_assets.curation.instruction import changelog_entry, compose
from r2e_assets.curation.paths import classify, is_changelog
from r2e_assets.errors import Skip
from r2e_assets.files import digest
from r2e_assets.models import Instruction, Item
from r2e_assets.pipelines.base import Context
from verifier.patch import Patch
from verifier.paths import is_docs

MAX_FILE_BYTES = 16 << 20
MAX_DIFF_BYTES = 4 << 20
MAX_DIFF_LINES = 10_000
_MAX_MESSAGES = 20
_SUBMODULE = "160000"
_DIFFICULTIES = ((5, "trivial"), (20, "small"), (80, "medium"))


def check_shape(item: Item) -> None:
    """The filters that need only the message and the list of files."""
    if not item.base:
        raise Skip("root_commit")
    if reason := chore(item.title, item.body):
        raise Skip(reason)
    if not item.files:
        raise Skip("empty_diff")
    if any(_SUBMODULE in (file.old_mode, file.mode) for file in item.files):
        raise Skip("submodule_change")
    if any("\ufffd" in path or "\n" in path for path in item.paths):
        raise Skip("unsupported_path", "a file name is not UTF-8, or holds a line break")


def checked_diff(context: Context[Any], item: Item, paths: Iterable[str] = ()) -> Patch:
    sizes = context.mirror.sizes(f"{commit}:{path}" for commit in (item.base, item.head) for path in item.paths)
    if max(sizes) > MAX_FILE_BYTES or sum(sizes) > 8 * MAX_FILE_BYTES:
        raise Skip("diff_too_large", f"a changed file is over {MAX_FILE_BYTES >> 20} MB")
    data = context.mirror.diff(item.base, item.head, paths)
    if len(data) > MAX_DIFF_BYTES or len((patch := Patch(data)).changed) > MAX_DIFF_LINES:
        raise Skip("diff_too_large", f"over {MAX_DIFF_BYTES >> 20} MB or {MAX_DIFF_LINES} changed lines")
    if any(line[1:].startswith(b"oid sha256:") for line in patch.changed):
        raise Skip("lfs_change", "git holds only a pointer to the file")
    return patch


def fingerprint(patch: Patch) -> str:
    """Equal for the same change to the code, wherever in the files it lands and whatever the docs say."""
    code = [file for file in patch.files if not is_docs(file.path.decode())]
    return digest([b"\n".join([file.path, *(file.changed or file.text)]).hex() for file in code])


def calibration(patch: Patch) -> dict[str, Any]:
    lines = len(patch.changed)
    return {"loc_changed": lines, "difficulty": next((name for most, name in _DIFFICULTIES if lines <= most), "large")}


def added_lines(patch: Patch, wanted: Collection[str]) -> list[str]:
    files = (file for file in patch.files if file.path.decode() in wanted)
    return [line[1:].decode(errors="replace") for file in files for line in file.changed if line[:1] == b"+"]


def describe(
    context: Context[Any],
    item: Item,
    patch: Patch,
    secret_paths: Collection[str],
    test_names: Collection[str] = (),
    interface: str = "",
) -> Instruction:
    """No line that the change adds to `secret_paths` is quoted."""
    texts = {**item.texts, "commit_message": item.body}
    title = item.title
    if "linked_issue" in texts:  # it tells the problem, where the rest tell the solution
        title, _, body = texts["linked_issue"].partition("\n")
        texts = {"linked_issue": body} if len(body.split()) >= 10 else {**texts, "linked_issue": body}
    elif item.is_merge or "pr_commits" in item.facts:
        log = context.mirror.log("--no-merges", f"-{_MAX_MESSAGES}", f"{item.base}..{item.head}")
        # A commit to docs or tests alone is about tidying the PR, not about the problem.
        about_code = [
            each for each in context.mirror.with_files(log) if classify(each.paths) == "keep" and not chore(each.title)
        ]
        texts["pr_commits"] = "\n\n".join(f"{each.title}\n\n{each.body}" for each in reversed(about_code))
    changelogs = [path for path in item.paths if is_changelog(path) and path not in secret_paths]
    texts["changelog"] = changelog_entry(added_lines(patch, changelogs))
    known = "\n".join(context.tree(item.base).texts(secret_paths).values())
    old = set(map(str.strip, known.split("\n")))
    new = [line for line in added_lines(patch, secret_paths) if line.strip() not in old]
    return compose(title, texts, new, test_names, interface)
