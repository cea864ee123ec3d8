"""What `generate` and `demo` do once their flags are read."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from r2e_assets.cli import funnel
from r2e_assets.core.errors import UserError
from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.datasets.folder import check_target
from r2e_assets.datasets.manifest import LostManifest, Manifest
from r2e_assets.git.naming import registering
from r2e_assets.pipelines import check_options, check_settings, pipeline_named
from r2e_assets.sandbox import open_sandbox
from r2e_assets.stages.partition import dataset_folder
from r2e_assets.storage import open_home


def backfill(
    repos: Sequence[str], pipeline_names: Sequence[str], settings: Settings, as_json: bool, name: str = ""
) -> int:
    pipelines = [pipeline_named(each) for each in dict.fromkeys(pipeline_names)]
    check_options(pipelines, settings.options)
    for pipeline in pipelines:
        check_settings(pipeline, settings)
    hub_url = ""
    if settings.hub:
        from r2e_assets.clients.hub import Hub

        hub_url = Hub(settings.hub).url  # a bad name is refused before any mining
    home = open_home()
    folder = dataset_folder(home, settings)
    with suppress(LostManifest):  # the last stage writes it again
        check_target(folder)
    names, results = _register(home, repos, name)
    settings = settings.model_copy(update={"sandbox": open_sandbox(settings.sandbox, home).name})

    from r2e_assets.cli.workers import run_partitions  # after the checks, which need not wait for Dagster to load

    results += run_partitions(home, [(repo, pipeline.name) for repo in names for pipeline in pipelines], settings)

    verified, published = sum(result.verified for result in results), _count_listed(folder)
    if as_json:
        partitions = [result.model_dump() for result in results]
        print(
            json.dumps(
                {"verified": verified, "published": published, "out": str(folder), "partitions": partitions}, indent=2
            )
        )
    else:
        funnel.show(results, folder, published, hub_url)
    problems = funnel.problems(results)
    for problem in problems:
        print(f"r2e: {problem}", file=sys.stderr)
    return 1 if problems else 0


def _register(home: Home, repos: Sequence[str], name: str) -> tuple[list[str], list[funnel.Funnel]]:
    """Returns the repositories' names, and a result for each one that cannot be used."""
    texts, names, failed = list(dict.fromkeys(repos)), [], []
    if name and len(texts) > 1:
        raise UserError(f"--name names one repository, and {len(texts)} were given")
    with registering(home) as registry:
        for text in texts:
            try:
                names.append(registry.register(text, name).name)
            except UserError as error:
                if len(texts) == 1:
                    raise
                failed.append(funnel.Funnel(repo="", pipeline="", failure=str(error)))
    return list(dict.fromkeys(names)), failed


def _count_listed(folder: Path) -> int:
    with suppress(LostManifest):  # a partition has failed for it, and says so
        return len((Manifest.read(folder) or Manifest()).tasks)
    return 0
