"""The jobs, and what starts them by itself. Nothing does until a user turns it on."""

from collections.abc import Iterator

import dagster as dg

from r2e_assets.core.errors import UserError
from r2e_assets.datasets.reverify import reverify
from r2e_assets.defs.assets import TASK_ASSETS
from r2e_assets.defs.liveness import end_dead_runs
from r2e_assets.defs.partitions import REPOS, partition_key
from r2e_assets.defs.resources import budget_of
from r2e_assets.git.fetch import sync
from r2e_assets.stages.helping import help_with, open_work
from r2e_assets.stages.partition import Partition, dataset_folder, stored_plans
from r2e_assets.stages.rebuild import how_to_rebuild
from r2e_assets.storage import open_home

generate = dg.define_asset_job(
    "generate", TASK_ASSETS, description="Takes one repository × pipeline through all six assets."
)
refresh_warehouse = dg.define_asset_job(
    "refresh_warehouse",
    dg.AssetSelection.all() - dg.AssetSelection.groups("tasks"),
    description="Makes and checks the SQL models.",
)


@dg.op(description="Runs every published task's trials again, and withdraws those that now fail.")
def reverify_published(context: dg.OpExecutionContext) -> None:
    home = open_home()
    folders = {dataset_folder(home, plan.settings): plan.settings for plan in stored_plans(home)}
    errors = 0
    for folder, settings in folders.items():
        if not folder.exists():
            continue
        findings, elsewhere, to_rebuild = reverify(home, folder, settings.sandbox, settings.jobs)
        errors += sum(finding.change == "error" for finding in findings)
        for line in [*(finding for finding in findings if finding.change != "unchanged"), *elsewhere]:
            context.log.warning(str(line))
        for repo, pipeline in to_rebuild:
            context.log.warning(how_to_rebuild(home, repo, pipeline, folder))
    if errors:
        raise dg.Failure(f"{errors} tasks could not be run")


@dg.job(description="Re-verifies the dataset folders that the partitions publish to.")
def reverify_datasets() -> None:
    reverify_published()


class Helped(dg.Config):
    repo: str
    pipeline: str
    budget: str


@dg.op(description="Takes a share of the items of a partition that another run is working on.")
def take_a_share(config: Helped) -> None:
    help_with(Partition(open_home(), config.repo, config.pipeline, budget=config.budget))


@dg.job(description="Helps a run of `generate` whose `workers` setting is over 1. The sensor `helpers` starts it.")
def help_generate() -> None:
    take_a_share()


@dg.sensor(
    job=help_generate,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Starts the further runs that a partition's `workers` setting asks for.",
)
def helpers(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    home = open_home()
    for plan in stored_plans(home):
        if (work := open_work(home, plan)) and (run := context.instance.get_run_by_id(work.partition("/")[0])):
            helped = Helped(repo=plan.partition_repo, pipeline=plan.pipeline, budget=budget_of(run))
            for number in range(1, plan.settings.workers):
                yield dg.RunRequest(run_key=f"{work}/{number}", run_config=dg.RunConfig({"take_a_share": helped}))


weekly_reverify = dg.ScheduleDefinition(name="weekly_reverify", job=reverify_datasets, cron_schedule="0 3 * * 0")


@dg.sensor(
    default_status=dg.DefaultSensorStatus.RUNNING, description="Marks the runs whose process was killed as failed."
)
def dead_runs(context: dg.SensorEvaluationContext) -> None:
    end_dead_runs(open_home(), context.instance)


@dg.sensor(
    job=generate, minimum_interval_seconds=900, description="Reruns a partition, as it was set, when its ref moves."
)
def new_commits(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    home = open_home()
    repos = set(context.instance.get_dynamic_partitions(REPOS))
    heads: dict[tuple[str, str], str] = {}
    for plan in stored_plans(home):
        wanted = (plan.source.location, plan.settings.ref)
        if plan.partition_repo not in repos:
            continue
        try:
            heads[wanted] = heads.get(wanted) or sync(home, plan.source, plan.settings.ref)
        except UserError as error:
            context.log.warning(str(error))
            continue
        if heads[wanted] != plan.head:
            key = partition_key(plan.partition_repo, plan.pipeline)
            config = {"ops": {"raw_prs": {"config": plan.settings.model_dump()}}}
            yield dg.RunRequest(run_key=f"{key}@{heads[wanted]}", partition_key=key, run_config=config)
