"""The registry of pipelines, and the reading of their options."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from r2e_assets.clients.llm_providers import Provider
from r2e_assets.clients.llm_spend import price_of
from r2e_assets.context.options import Options
from r2e_assets.core.errors import UserError
from r2e_assets.core.records import Settings, in_one_line
from r2e_assets.pipelines import (
    code_instruct,
    commit_runtime,
    cve_patches,
    equivalence_tests,
    pr_diff,
    pr_runtime,
    repo_mutate,
    repo_reconstruct,
)
from r2e_assets.pipelines.base import AnyPipeline

PIPELINES: dict[str, AnyPipeline] = {
    module.PIPELINE.name: module.PIPELINE
    for module in (
        pr_diff,
        pr_runtime,
        commit_runtime,
        cve_patches,
        code_instruct,
        equivalence_tests,
        repo_mutate,
        repo_reconstruct,
    )
}


def pipeline_named(name: str) -> AnyPipeline:
    if name not in PIPELINES:
        raise UserError(_unknown("pipeline", name, PIPELINES))
    return PIPELINES[name]


def check_options(pipelines: Iterable[AnyPipeline], given: Mapping[str, Any]) -> None:
    """Several pipelines may share one set of options, so each option must suit at least one of them."""
    known = sorted({name for pipeline in pipelines for name in pipeline.options.model_fields})
    for name in given.keys() - known:
        raise UserError(_unknown("option", name, known))


def check_settings(pipeline: AnyPipeline, settings: Settings) -> None:
    """Refuses what can be refused before any work is done."""
    options_for(pipeline, settings.options)
    if settings.llm:
        price_of(Provider.named(settings.llm, settings.llm_endpoint).model)
    elif settings.llm_endpoint:
        raise UserError("--llm-endpoint needs a model: name one with --llm PROVIDER/MODEL")
    elif pipeline.needs_model:
        raise UserError(f"{pipeline.name} needs a model: name one with --llm PROVIDER/MODEL")


def options_for(pipeline: AnyPipeline, given: Mapping[str, Any]) -> Options:
    try:
        return pipeline.options(
            **{name: value for name, value in given.items() if name in pipeline.options.model_fields}
        )
    except ValidationError as error:
        raise UserError(f"bad option for {pipeline.name}: {in_one_line(error)}") from None


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    hint = "".join(f" (did you mean {close}?)" for close in get_close_matches(name, list(known), n=1))
    return f"unknown {kind} {name!r}{hint}; choose from {', '.join(known)}"
