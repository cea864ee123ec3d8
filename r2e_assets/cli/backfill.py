"""What `generate` and `demo` do once their flags are read."""

import json
import sys
from collections.abc import Sequence

from r2e_assets.cli import funnel
from r2e_assets.clients.source import register
from r2e_assets.errors import UserError
from r2e_assets.home import Home, open_home
from r2e_assets.models import Settings
from r2e_assets.pipelines import check_options, check_settings, pipeline_named
from r2e_assets.sandbox import open_sandbox
from r2e_assets.stages.publish import dataset_folder
from r2e_assets.tasks.dataset import check_target


def backfill(repos: Sequence[str], pipeline_names: Sequence[str], settings: Settings, as_json: bool) -> int:
    pipelines = [pipeline_named(name) for name in dict.fromkeys(pipeline_names)]
    check_options(pipelines, settings.options)
    for pipeline in pipelines:
        check_settings(pipeline, settings)
    hub_url = ""
    if settings.hub:
        from r2e_assets.clients.hub import Hub

        hub_url = Hub(settings.hub).url  # a bad name is refused before any mining
    home = open_home()
    folder = dataset_folder(home, settings)
    check_target(folder)
    names, results = _register(home, repos)
    settings = settings.model_copy(update={"sandbox": open_sandbox(settings.sandbox, home).name})

    from r2e_assets.cli.workers import run_partitions  # after the checks, which need not wait for Dagster to load

    results += run_partitions(home, [(repo, pipeline.name) for repo in names for pipeline in pipelines], settings)

    verified = sum(result.verified for result in results)
    if as_json:
        partitions = [result.model_dump() for result in results]
        print(json.dumps({"verified": verified, "out": str(folder), "partitions": partitions}, indent=2))
    else:
        funnel.show(results, folder, hub_url)
    problems = funnel.problems(results)
    for problem in problems:
        print(f"r2e: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _register(home: Home, repos: Sequence[str]) -> tuple[list[str], list[funnel.Funnel]]:
    names, failed = [], []
    for text in dict.fromkeys(repos):
        try:
            names.append(register(home, text).name)
        except UserError as error:
            if len(repos) == 1:
                raise
            failed.append(funnel.Funnel(repo="", pipeline="", failure=str(error)))
    return list(dict.fromkeys(names)), failed
