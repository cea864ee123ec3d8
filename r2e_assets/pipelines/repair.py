"""With --llm: when no set-up works, the model proposes an override from the log, and one that works is saved."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tomli_w
from pydantic import ValidationError

from r2e_assets.errors import Skip
from r2e_assets.files import write_atomic
from r2e_assets.models import Item, Override, Record, problems
from r2e_assets.pipelines.asking import MAX_LOG_CHARS, ask, quoted
from r2e_assets.pipelines.base import Context, T
from r2e_assets.pipelines.benches import BROKEN

ROUNDS = 3
_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|tox\.ini|[^/]*requirements[^/]*|go\.mod|Cargo\.toml|package\.json"
)


class Repair(Record):
    # There is no test command here: what decides a reward is not a model's to choose.
    version: str
    system_packages: list[str]
    requirements: list[str]
    env: list[str]
    install: str


def repairing(step: Callable[[Context[Any], Item], T]) -> Callable[[Context[Any], Item], T]:
    def repaired(context: Context[Any], item: Item) -> T:
        def attempt(override: Override) -> T | Skip:
            """A skip for another reason shows that the set-up works, so it is a result."""
            try:
                return step(replace(context, plan=context.plan.but(override=override)), item)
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


def _repair(context: Context[Any], item: Item, attempt: Callable[[Override], T], log: str) -> T:
    found: list[Override] = context.once("repairs", list)
    if found:
        with suppress(Skip):
            return attempt(found[-1])

    def accept(repair: Repair) -> T:
        result = attempt(override := _as_override(context, repair))
        found.append(override)
        _save(context, item, override)
        return result

    tree = context.tree(item.base)
    manifests = tree.texts(filter(_MANIFEST.fullmatch, tree.paths))
    files = quoted("\n".join(f"==> {path} <==\n{text}" for path, text in manifests.items()))
    try:
        return ask(context, item, "repair", Repair, accept, ROUNDS, files=files, log=log[-MAX_LOG_CHARS:])
    except Skip as skip:
        raise Skip(BROKEN, f"the model found no repair ({skip.reason})", log) from None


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
        raise Skip("model_invalid_reply", problems(error)) from None


def _save(context: Context[Any], item: Item, override: Override) -> None:
    """An override that is already there is never replaced: the new one goes beside it."""
    path = context.home.overrides / f"{context.plan.source.slug}.toml"
    if path.exists() or context.plan.settings.override:
        path = path.with_suffix(f".{item.key}.toml")
    fields = tomli_w.dumps(override.model_dump(exclude_defaults=True))
    write_atomic(path, f"# Written by the model {context.plan.settings.llm}, for commit {item.base[:12]}.\n{fields}")
