"""Sets up a Python package as it stands, for the pipelines whose tasks all share that one environment."""

from collections.abc import Mapping
from typing import Any

from r2e_assets import languages
from r2e_assets.context import Context
from r2e_assets.core.stage_records import SourceItem
from r2e_assets.evidence.bench import Bench, Probed
from r2e_assets.evidence.repair import repairing
from r2e_assets.evidence.setups import BROKEN, TryAnother, first_that_works
from r2e_assets.languages import python
from r2e_assets.languages.base import Job, Setup
from r2e_assets.languages.python.modules import Module
from r2e_assets.sandbox.environment import Start

_IMPORT_TIMEOUT_SEC = 120
_PROBE_ENV = {"PYTHONPATH": "/probe", "PYTHONHASHSEED": "0", "HOME": "/tmp"}


def set_up(context: Context[Any], item: SourceItem, module: Module) -> Setup:
    """Returns a set-up of the item's base in which the module's package can be imported."""

    def find(context: Context[Any], item: SourceItem) -> Setup:
        tree = context.tree(item.base)
        job = Job(context.sandbox, tree, tree, item.date, (), (module.path,), context.plan.override, languages.PATHS)
        return first_that_works(job, python.LANGUAGE, lambda setup: _checked(context, item, module, setup))

    return repairing(find)(context, item)


def shared_bench(context: Context[Any], item: SourceItem, setup: Setup) -> Bench:
    """Returns a bench on the very base that the tasks will share."""
    return Bench(context, context.environment(setup.recipe, item.base, Start()))


def probe(bench: Bench, script: str, files: Mapping[str, bytes], seconds: int) -> Probed:
    """Runs a script that can import the Python files among `files`."""
    return bench.probe(script, files, seconds, _PROBE_ENV)


def _checked(context: Context[Any], item: SourceItem, module: Module, setup: Setup) -> Setup:
    script = f"{module.import_check} && touch /logs/result"
    with shared_bench(context, item, setup) as bench:
        probed = probe(bench, script, {}, _IMPORT_TIMEOUT_SEC)
    if probed.result is None:
        raise TryAnother(BROKEN, f"{module.package} cannot be imported", probed.log)
    return setup
