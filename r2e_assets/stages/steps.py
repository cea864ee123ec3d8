"""Does one step for every item: in parallel, cached, and with one item's failure kept to itself."""

import fcntl
import hashlib
import multiprocessing
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from functools import cache as memoize
from functools import partial
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from types import GenericAlias
from typing import Any, cast

import r2e_assets
import verifier
from r2e_assets.context.options import DatedOptions
from r2e_assets.core import cache
from r2e_assets.core.errors import Fault, Inconclusive, Skip, UserError
from r2e_assets.core.files import digest, locked, walk_files
from r2e_assets.core.home import Home
from r2e_assets.core.records import Record
from r2e_assets.core.stage_records import Dropped
from r2e_assets.core.work import attempt, job_count, singly
from r2e_assets.stages.partition import Partition
from r2e_assets.tasks.trial import LOG_CHARS

type BatchWork[In, Out] = Callable[[Sequence[In]], Iterable[Out | Exception]]

_SHAPING = (
    "context",
    "core",
    "curation",
    "evidence",
    "git",
    "languages",
    "pipelines",
    "sandbox",
    "sources",
    "stages",
    "tasks",
)
_DETAIL_CHARS = 300
_WAIT_SEC = 1


@memoize
def code_version() -> str:
    """Changes with any code that has a say in what becomes of an item.

    A step is then done again, but reruns no test unless the test's own inputs changed: see evidence/bench.py.
    """
    folders = [Path(verifier.__file__).parent, *(Path(r2e_assets.__file__).parent / name for name in _SHAPING)]
    paths = sorted(entry.path for folder in folders for entry in walk_files(folder) if "__pycache__" not in entry.path)
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()[:12]


@memoize
def worker_slots(jobs: int) -> Semaphore:
    """Returns a semaphore that later forks share, so that partitions together keep to `jobs`."""
    return multiprocessing.get_context("fork").Semaphore(jobs)


def shared_inputs(partition: Partition, *more: object) -> str:
    """Returns a key for what a step depends on beside its item. The options that only choose items are not in it."""
    plan = partition.context.plan
    options = partition.context.options.model_dump(exclude=set(DatedOptions.model_fields))
    model = (plan.settings.llm, plan.settings.llm_endpoint)
    epoch = _cache_epoch(partition.home)
    return digest(code_version(), epoch, plan.source.name, plan.pipeline, plan.override, options, model, more)


def _cache_epoch(home: Home) -> str:
    """Returns a word that changes when the step cache is cleaned, so that no whole stage is taken over then either."""
    path = home.cached("steps", "epoch")
    with home.lock("epoch"):
        if not (epoch := cache.load(path, str)):
            cache.store(path, epoch := uuid.uuid4().hex)
    return epoch


class Step[Out]:
    """With a `result_type` its results and skips are cached, by `inputs` and the item. Errors never are."""

    def __init__(self, partition: Partition, name: str, result_type: type[Out] | None = None, inputs: str = "") -> None:
        self._partition, self._name, self._inputs = partition, name, inputs
        # An entry is a pair, of which one half is set: the result, or why the item was skipped.
        self._entry_type: Any = GenericAlias(tuple, (result_type | None, Dropped | None)) if result_type else None
        self._jobs = job_count(partition.context.plan.settings.jobs)
        self._is_shared = bool(result_type) and partition.context.plan.settings.workers > 1
        self._done = 0

    def each[In: Record](
        self, items: Sequence[In], work: Callable[[In], Out], is_usable: Callable[[Out], bool] = lambda result: True
    ) -> list[Out | Dropped]:
        """Returns each item's result, in order. A cached result that is not usable is worked out again."""
        return [result for _, result in self.streamed([items], len(items), work, is_usable)]

    def streamed[In: Record](
        self,
        parts: Iterable[Sequence[In]],
        total: int,
        work: Callable[[In], Out],
        is_usable: Callable[[Out], bool] = lambda result: True,
    ) -> Iterator[tuple[In, Out | Dropped]]:
        """Is `each` for items that are too large to hold at once. It yields them with their results."""
        for part in parts:
            found = dict(self._results(part, lambda todo: lambda batch: map(work, batch), singly, is_usable, total))
            yield from ((item, found[id(item)]) for item in part)

    def in_batches[In: Record, Brief](
        self,
        items: Sequence[In],
        prepare: Callable[[Sequence[In]], BatchWork[In, Out]],
        batches: Callable[[Sequence[In]], Iterable[Sequence[In]]],
        brief: Callable[[Out], Brief],
    ) -> list[Brief | Dropped]:
        """`prepare` is called once with the items that are not cached, and returns the function that does a batch.

        Only the `brief` of a result stays in memory. `result_of` has the whole.
        """
        results = self._results(items, prepare, batches, lambda result: True, len(items))
        briefs = {key: result if isinstance(result, Dropped) else brief(result) for key, result in results}
        return [briefs[id(item)] for item in items]

    def result_of(self, item: Record) -> Out | Dropped:
        found = self._cached(item, lambda result: True)
        return _as_dropped(Fault("the cache was cleaned during the run")) if found is None else found

    def _results[In: Record](
        self,
        items: Sequence[In],
        prepare: Callable[[Sequence[In]], BatchWork[In, Out]],
        batches: Callable[[Sequence[In]], Iterable[Sequence[In]]],
        is_usable: Callable[[Out], bool],
        total: int,
    ) -> Iterator[tuple[int, Out | Dropped]]:
        """Yields each result with its item's `id`, in any order."""
        todo = {}
        for item in items:
            if (found := self._cached(item, is_usable)) is None:
                todo[id(item)] = item
            else:
                yield id(item), found
        self._progress(len(items) - len(todo), total)
        if not todo:
            return
        self._partition.ensure_mirror()
        with worker_slots(self._jobs):
            work = attempt(prepare, list(todo.values()))
        pool, do = ThreadPoolExecutor(self._jobs), partial(self._do_unclaimed, work, is_usable)
        try:
            while todo:
                for future in as_completed(pool.submit(do, batch) for batch in batches(list(todo.values()))):
                    for key, result in future.result().items():
                        del todo[key]
                        yield key, result
                    self._progress(len(future.result()), total)
                if todo:
                    time.sleep(_WAIT_SEC)  # another run has claimed them
        finally:
            pool.shutdown(cancel_futures=True)

    def _progress(self, more: int, total: int) -> None:
        self._done += more
        self._partition.listener.progress(self._name, self._done, total)

    def _do_unclaimed[In: Record](
        self, work: BatchWork[In, Out] | Exception, is_usable: Callable[[Out], bool], batch: Sequence[In]
    ) -> dict[int, Out | Dropped]:
        """Leaves out the items that another run is working on. A claim is a lock, so it ends if that run dies."""
        with worker_slots(self._jobs), ExitStack() as claims:
            if not self._is_shared:
                return self._do_batch(work, batch)
            own = [item for item in batch if self._claim(item, claims)]
            done = {id(item): found for item in own if (found := self._cached(item, is_usable)) is not None}
            todo = [item for item in own if id(item) not in done]
            return done | self._do_batch(work, todo) if todo else done

    def _claim(self, item: Record, claims: ExitStack) -> bool:
        with suppress(BlockingIOError):
            claims.enter_context(locked(self._path(item).with_suffix(".claim"), fcntl.LOCK_EX | fcntl.LOCK_NB))
            return True
        return False

    def _do_batch[In: Record](
        self, work: BatchWork[In, Out] | Exception, batch: Sequence[In]
    ) -> dict[int, Out | Dropped]:
        """An exception that ends the batch stands for each item that it had not come to."""
        results: dict[int, Out | Dropped] = {}
        try:
            if isinstance(work, Exception):
                raise work
            for item, result in zip(batch, work(batch), strict=True):
                results[id(item)] = self._store(item, result)
        except Exception as error:
            if isinstance(error, UserError):
                raise
            results |= {id(item): self._store(item, error) for item in batch if id(item) not in results}
        return results

    def _store(self, item: Record, result: Out | Exception) -> Out | Dropped:
        outcome = _as_dropped(result) if isinstance(result, Exception) else result
        if self._entry_type and not isinstance(outcome, Dropped):
            cache.store(self._path(item), (outcome, None))
        elif self._entry_type and isinstance(result, Skip):
            cache.store(self._path(item), (None, outcome))
        return outcome

    def _cached(self, item: Record, is_usable: Callable[[Out], bool]) -> Out | Dropped | None:
        if not self._entry_type or not (entry := cache.load(self._path(item), self._entry_type)):
            return None
        result, dropped = cast("tuple[Out | None, Dropped | None]", entry)
        return result if result is not None and is_usable(result) else dropped

    def _path(self, item: Record) -> Path:
        key = hashlib.sha256(f"{self._name}{self._inputs}{item.model_dump_json()}".encode()).hexdigest()[:32]
        return self._partition.home.cached("steps", f"{key[:2]}/{key}.gz")


def _as_dropped(error: Exception) -> Dropped:
    """Tells a skip from a fault and from a bug. A UserError ends the run."""
    if isinstance(error, UserError):
        raise error
    if isinstance(error, Skip):
        is_conclusive = not isinstance(error, Inconclusive)
        return Dropped(reason=error.reason, detail=error.detail, log=error.log, is_conclusive=is_conclusive)
    if isinstance(error, Fault | OSError):
        detail, log = str(error).partition("\n")[0], str(error)
    else:
        detail, log = f"a bug in r2e: {error!r}", "".join(traceback.format_exception(error))
    return Dropped(status="error", reason="fault", detail=detail[:_DETAIL_CHARS], log=log[-LOG_CHARS:])
