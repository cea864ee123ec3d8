"""With --llm: when no set-up works, the model proposes an override from the log, and one that works is saved."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tomli_w
from pydantic import ValidationError

from r2e_assets.context import Context
from r2e_assets.context.asking import MAX_LOG_CHARS, Prompt, ask, quoted
from r2e_assets.core.errors import Inconclusive, Skip
from r2e_assets.core.files import write_atomic
from r2e_assets.core.records import Override, Record, in_one_line
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.setups import BROKEN
from r2e_assets.languages import LANGUAGES

_PROMPT = Prompt(__package__, "repair", attempts=3)
_MANIFEST = re.compile("|".join(language.manifests for language in LANGUAGES.values()))


class Repair(Record):
    # There is no test command here: what decides a reward is not a model's to choose.
    version: str
    system_packages: list[str]
    requirements: list[str]
    env: list[str]
    install: str


def repairing[ItemT: SourceItem, T](step: Callable[[Context[Any], ItemT], T]) -> Callable[[Context[Any], ItemT], T]:
    """Wraps a step, so that it is tried again with the model's repairs when its environment is broken."""

    def repaired(context: Context[Any], item: ItemT) -> T:
        def attempt(override: Override) -> T | Skip:
            """A skip for another reason shows that the set-up works, so it is a result."""
            try:
                return step(replace(context, plan=context.plan.replace(override=override)), item)
            except Skip as skip:
                if skip.reason == BROKEN:
                    raise
                return skip

        try:
            return step(context, item)
        except Skip as skip:
            if skip.reason != BROKEN or not context.plan.settings.llm:
                raise
            log = skip.log
        with context.home.lock("repair", context.plan.source.name):  # the next item can then use what this one finds
            result = _repair(context, item, attempt, log)
        if isinstance(result, Skip):
            raise result
        return result

    return repaired


def _repair[T](context: Context[Any], item: SourceItem, attempt: Callable[[Override], T], log: str) -> T:
    if context.repairs:
        with suppress(Skip):
            return attempt(context.repairs[-1])

    def accept(repair: Repair) -> T:
        result = attempt(override := _as_override(context, repair))
        context.repairs.append(override)
        _save(context, item, override)
        return result

    tree = context.tree(item.base)
    manifests = tree.texts(filter(_MANIFEST.fullmatch, tree.paths))
    files = quoted("\n".join(f"==> {path} <==\n{text}" for path, text in manifests.items()))
    try:
        return ask(context, item, _PROMPT, Repair, accept, files=files, log=log[-MAX_LOG_CHARS:])
    except Skip as skip:
        raise Inconclusive(BROKEN, f"the model found no repair ({skip.reason})", log) from None


def _as_override(context: Context[Any], repair: Repair) -> Override:
    own, name = context.plan.override, re.escape(context.plan.source.name.partition("/")[2])
    if re.search(
        rf"(?im)(^|\s|['\"]){name}(\[.*\])?($|[\s'\"=<>~@])", "\n".join([*repair.requirements, repair.install])
    ):
        raise Skip("model_invalid_reply", "a release of the project itself may not be installed: it holds the answer")
    try:
        return Override.model_validate(
            own.model_dump()
            | {
                "version": own.version or repair.version or None,
                "system_packages": [*own.system_packages, *repair.system_packages],
                "requirements": [*own.requirements, *repair.requirements],
                "env": dict(each.partition("=")[::2] for each in repair.env) | own.env,
                "install": own.install or repair.install,
            }
        )
    except ValidationError as error:
        raise Skip("model_invalid_reply", in_one_line(error)) from None


def _save(context: Context[Any], item: SourceItem, override: Override) -> None:
    """An override that is already there is never replaced: the new one goes beside it."""
    path = context.home.overrides / f"{context.plan.source.slug}.toml"
    if path.exists() or context.plan.settings.override:
        path = path.with_suffix(f".{item.key}.toml")
    fields = tomli_w.dumps(override.model_dump(exclude_defaults=True))
    write_atomic(path, f"# Written by the model {context.plan.settings.llm}, for commit {item.base[:12]}.\n{fields}")
