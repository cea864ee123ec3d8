"""The bugs that the mutation operators put into one function, as far as they read like ordinary code."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

from r2e_assets.core.files import digest
from r2e_assets.core.records import Record, Splice
from r2e_assets.evidence.seeded.hiding import cuts_of
from r2e_assets.languages import nodes
from r2e_assets.languages.mutations import Mutation, mutations
from r2e_assets.languages.syntax import text_of
from r2e_assets.languages.test_syntax import descendants
from r2e_assets.sources.routines import Routine

if TYPE_CHECKING:
    from tree_sitter import Node

# What these write no programmer would: `if False`, a stray letter, a loop that cannot repeat, a missing method.
_LEAVE_A_MARK = {"force_condition", "change_string", "end_loop_early", "drop_method"}
_DELETE = {"drop_statement", "drop_branch"}
_MIX_TYPES = {"swap_arguments", "drop_call"}  # where types are strict, most of these do not build, so they come last
_MOST_DELETED_LINES = 8


class Bug(Record):
    key: str
    strategy: str  # an operator's name, or that of another way to make a bug
    functions: tuple[str, ...]  # those that it is in, as PATH:NAME
    edits: dict[str, tuple[Splice, ...]]
    rows: dict[str, tuple[int, ...] | None]  # only a test that runs one of these can notice. None is the whole file
    origin: str = ""  # the commit that it undoes


def bugs_in(routine: Routine, rows: Collection[int], seed: int) -> list[Bug]:
    """Returns those on these lines. The first few differ in their operators and in their lines."""
    by_row: defaultdict[int, list[Bug]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    edits = set()
    for mutation in mutations(routine.source, routine.syntax, rows):
        is_inside = routine.body.start_byte <= mutation.node.start_byte < routine.body.end_byte
        if is_inside and (edit := _natural_edit(routine, mutation)) and edit not in edits:
            edits.add(edit)
            seen[what := (text_of(mutation.node), edit.text)] += 1
            key = digest(routine.path, routine.name, what, seen[what])[:12]
            by_row[mutation.node.start_point.row].append(_bug(routine, mutation, key, edit))
    rng = random.Random(digest(seed, routine.path, routine.name))
    groups = [rng.sample(group, len(group)) for group in rng.sample(list(by_row.values()), len(by_row))]
    bugs = [bug for turn in itertools.zip_longest(*groups) for bug in turn if bug]
    return sorted(bugs, key=lambda bug: bug.strategy in _MIX_TYPES and not routine.syntax.has_truthiness)


def _bug(routine: Routine, mutation: Mutation, key: str, edit: Splice) -> Bug:
    """A line of a longer statement may have no code of its own, so the statement's first line counts too."""
    node = mutation.node
    statement = next((each for each in (node, *nodes.ancestors(node)) if _is_a_statement(each.type)), node)
    rows = sorted({statement.start_point.row, *nodes.rows(node)})
    return Bug(
        key=key,
        strategy=mutation.operator,
        functions=(f"{routine.path}:{routine.name}",),
        edits={routine.path: (edit,)},
        rows={routine.path: tuple(rows)},
    )


def _natural_edit(routine: Routine, mutation: Mutation) -> Splice | None:
    """Returns None unless the layout and the comments can stay as they are."""
    node, lines = mutation.node, len(nodes.rows(mutation.node))
    if mutation.operator in _LEAVE_A_MARK or any("comment" in each.type for each in descendants(node)):
        return None
    if mutation.operator not in _DELETE:
        return Splice.of(node.start_byte, node.end_byte, mutation.text) if lines == 1 else None
    others = [each for each in nodes.parts(node.parent) if each != node and not nodes.is_docstring(each)]
    neighbours = (node.prev_named_sibling, node.next_named_sibling)
    is_explained = any(each and "comment" in each.type and _touch(each, node) for each in neighbours)
    (cut,) = cuts_of(routine.source, [node.byte_range])
    has_its_lines = routine.source[cut.end - 1 : cut.end] == b"\n"
    return cut if others and has_its_lines and not is_explained and lines <= _MOST_DELETED_LINES else None


def _touch(comment: Node, statement: Node) -> bool:
    """Tells whether the comment is right above the statement, or at its end."""
    return comment.end_point.row + 1 == statement.start_point.row or comment.start_point.row == statement.end_point.row


def _is_a_statement(kind: str) -> bool:
    return kind.endswith(("statement", "declaration", "_clause"))
