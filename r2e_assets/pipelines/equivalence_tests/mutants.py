"""Wrong versions of one function. Frozen outcomes that cannot tell them from the original are too weak."""

import ast
import itertools

from r2e_assets.core.stage_records import Survivor
from r2e_assets.evidence.variants import Edited, Variant, with_bodies, wrong_fixes
from r2e_assets.languages.python.functions import Function

MAX_MUTANTS = 24


def mutants(function: Function, most: int = MAX_MUTANTS) -> list[Variant]:
    """The text of each is that of the function alone."""
    return list(itertools.islice(filter(Variant.is_well_formed, wrong_fixes([_edited(function)])), most))


def shortcuts(function: Function) -> list[str]:
    """Returns versions whose bodies do no work. Not one may pass."""
    results = ["None", *(each.arg for each in ast.walk(function.node.args) if isinstance(each, ast.arg))]
    return [with_bodies(_edited(function), f"return {result}").decode() for result in results]


def as_survivor(function: Function, mutant: Variant) -> Survivor:
    return mutant.as_survivor().replace(line=_first_row(function) + mutant.line)


def _edited(function: Function) -> Edited:
    decorators = b"".join(function.lines[_first_row(function) : function.node.lineno - 1]).decode(errors="replace")
    old, new = (f"{decorators}{function.text(stubbed)}\n".encode() for stubbed in (True, False))
    return Edited(function.module.path, old, new)


def _first_row(function: Function) -> int:
    return min([function.node.lineno, *(each.lineno for each in function.node.decorator_list)]) - 1
