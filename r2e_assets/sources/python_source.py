"""The sources that read a Python library as it stands: its functions, and windows of its text."""

import ast
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from r2e_assets.context import Context
from r2e_assets.context.asking import quoted
from r2e_assets.context.options import SourceOptions
from r2e_assets.core.errors import NotApplicable
from r2e_assets.core.files import digest
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.core.work import attempt
from r2e_assets.languages import is_protected
from r2e_assets.languages.python.definitions import Function as FunctionNode
from r2e_assets.languages.python.definitions import parse
from r2e_assets.languages.python.functions import functions_in
from r2e_assets.languages.python.modules import Module, modules_among
from verifier.paths import is_docs


class ModuleItem(SourceItem):
    """A part of one module, at the commit that the run reads."""

    module: Module


class Window(ModuleItem):
    text: str


def for_each_package[ModuleItemT: ModuleItem, T](
    items: Sequence[ModuleItemT], work: Callable[[ModuleItemT], T]
) -> dict[str, T | Exception]:
    """Does the work on one item of each package. A failure costs only that package's items."""
    samples = {item.module.package: item for item in items}
    return {package: attempt(work, item) for package, item in samples.items()}


def library(context: Context[SourceOptions]) -> dict[Module, bytes]:
    """Returns the text of the head's importable modules, without tests, docs and scripts."""
    tree, glob, protect = context.tree(context.plan.head), context.options.file_glob, context.plan.override.protect
    paths = (path for path in tree.paths if fnmatchcase(path, glob))
    modules = [
        each for each in modules_among(tree, paths) if not is_protected(each.path, protect) and not is_docs(each.path)
    ]
    if not modules:
        raise NotApplicable(f"it has no Python module that matches file_glob={glob}")
    texts = context.mirror.read(tree.commit, (module.path for module in modules))
    return {module: texts[module.path] for module in modules if module.path in texts}


def functions(context: Context[SourceOptions]) -> list[ModuleItem]:
    """Returns the functions at the modules' top levels, documented ones first."""
    head = _at_head(context)
    found = [function for module, text in library(context).items() for function in functions_in(module, text)]
    return [
        ModuleItem(
            **head,
            key=function.key,
            title=f"{function.module.name}.{function.node.name}",
            module=function.module,
            facts={**function.module.facts, "function_name": function.node.name, "source_commit": context.plan.head},
        )
        for function in sorted(found, key=lambda each: not each.doc)[: context.options.limit]
    ]


def windows(context: Context[SourceOptions], min_lines: int, seed: int) -> list[Window]:
    """Returns runs of whole definitions, in an order that the seed decides."""
    head = _at_head(context)
    items = [
        Window(
            **head,
            key=digest(module.path, name, start if is_repeated else 0)[:12],
            title=f"{module.name}.{name}",
            module=module,
            text=quoted(b"".join(text.splitlines(keepends=True)[start - 1 : end])),
            facts={**module.facts, "seed_start_line": start, "seed_end_line": end},
        )
        for module, text in library(context).items()
        for name, is_repeated, start, end in _runs_of_definitions(text, min_lines)
    ]
    # Of duplicates the last is kept, so a larger limit must add its windows at the front.
    return sorted(items, key=lambda item: digest(seed, item.key))[: context.options.limit][::-1]


def _at_head(context: Context[Any]) -> dict[str, Any]:
    (head,) = context.mirror.log("-1", context.plan.head)
    return {"base": head.id, "head": head.id, "date": head.date}


def _runs_of_definitions(text: bytes, min_lines: int) -> Iterator[tuple[str, bool, int, int]]:
    """Yields each run's first name, whether that name began an earlier run, and its first and last lines."""
    tree = parse(text)
    nodes = [node for node in (tree.body if tree else ()) if isinstance(node, FunctionNode | ast.ClassDef)]
    names: set[str] = set()
    first = None
    for node in nodes:
        first, end = first or node, node.end_lineno or 0
        if end - first.lineno + 1 >= min_lines or (node is nodes[-1] and not names):
            yield first.name, first.name in names, first.lineno, end
            names.add(first.name)
            first = None
