"""Does one step for every item: in parallel, cached, and with one item's failure kept to itself."""

import hashlib
import multiprocessing
import os
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from multiprocessing.synchronize import Semaphore
from pathlib import Path

import r2e_assets
import verifier
from r2e_assets.errors import Fault, Skip, UserError
from r2e_assets.files import digest, write_atomic
from r2e_assets.models import Item, Outcome
from r2e_assets.pipelines.base import DatedOptions
from r2e_assets.stages.partition import Partition
from r2e_assets.tasks.trial import LOG_CHARS

_SHAPING = ("clients", "curation", "pipelines", "sandbox", "stages", "tasks", "toolchains")


@cache
def code_version() -> str:
    """Changes with any code that has a say in what becomes of an item."""
    folders = [Path(verifier.__file__).parent, *(Path(r2e_assets.__file__).parent / name for name in _SHAPING)]
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def worker_slots(jobs: int) -> Semaphore:
    """Shared with the processes that are forked after the first call, so that partitions together keep to `jobs`."""
    return multiprocessing.get_context("fork").Semaphore(jobs)


def job_count(asked: int) -> int:
    return asked or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def each(
    partition: Partition,
    step: str,
    items: Sequence[Item],
    work: Callable[[Item], Item],
    inputs: object = (),
    still_good: Callable[[Outcome], bool] | None = lambda outcome: True,
) -> list[Outcome]:
    """`inputs` is what the step depends on beside the item and the plan. With no `still_good`, nothing is cached."""
    context, plan = partition.context, partition.context.plan
    options = context.options.model_dump(exclude=set(DatedOptions.model_fields))
    model = (plan.settings.llm, plan.settings.llm_endpoint)
    shared = digest(code_version(), step, plan.source.name, plan.pipeline, plan.override, options, model, inputs)
    jobs = job_count(plan.settings.jobs)
    slots = worker_slots(jobs)

    def one(item: Item) -> Outcome:
        key = hashlib.sha256(f"{shared}{item.model_dump_json()}".encode()).hexdigest()[:32]
        path = context.home.cached("items", f"{key[:2]}/{key}")
        if still_good and path.exists() and still_good(outcome := Outcome.model_validate_json(path.read_bytes())):
            return outcome
        with slots:
            outcome = _attempt(work, item)
        if still_good and outcome.status != "error":
            write_atomic(path, outcome.model_dump_json())
        return outcome

    pool = ThreadPoolExecutor(jobs)
    try:
        futures = [pool.submit(one, item) for item in items]
        partition.progress(step, 0, len(items))
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            partition.progress(step, done, len(items))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(work: Callable[[Item], Item], item: Item) -> Outcome:
    try:
        return Outcome(item=work(item))
    except Skip as skip:
        return Outcome(item=item, status="skipped", reason=skip.reason, detail=skip.detail, log=skip.log)
    except UserError:
        raise
    except Exception as error:
        expected = isinstance(error, Fault | OSError)
        log = str(error) if expected else traceback.format_exc()
        detail = str(error).partition("\n")[0] if expected else f"a bug in r2e: {error!r}"
        return Outcome(item=item, status="error", reason="fault", detail=detail[:300], log=log[-LOG_CHARS:])
