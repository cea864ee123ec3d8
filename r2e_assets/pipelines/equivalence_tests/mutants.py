"""Small wrong versions of a function. Frozen outcomes that cannot tell them from the original are too weak."""

import ast
import copy
import random
from collections.abc import Iterator
from typing import Any

MAX_MUTANTS = 24
_PAIRS: list[tuple[Any, Any]] = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.Div, ast.Mod),
    (ast.LShift, ast.RShift),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Eq, ast.NotEq),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
]
_SWAPS = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
_UNSEEN = (ast.Raise, ast.Assert, ast.arguments)  # a message is not compared, and a signature is given


def mutants(function: ast.FunctionDef) -> list[str]:
    function = copy.deepcopy(function)
    found, original = set(), ast.unparse(function)
    for holder, place, node in list(_places(function.body)):
        for changed in _changes(node):
            holder[place] = changed
            found.add(ast.unparse(function))
        holder[place] = node
    ordered = sorted(found - {original})
    return random.Random(0).sample(ordered, min(len(ordered), MAX_MUTANTS))


def shortcuts(function: ast.FunctionDef) -> list[str]:
    """Returns versions whose bodies do no work. Not one may pass."""
    results = ["None", *(each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg))]
    lazy = copy.copy(function)
    texts = []
    for result in results:
        lazy.body = [ast.Return(ast.Name(result))]
        texts.append(ast.unparse(lazy))
    return texts


def _places(holder: Any) -> Iterator[tuple[Any, Any, ast.AST]]:
    """Yields each node below a list of nodes or a node's fields, and where it hangs."""
    for place, value in enumerate(holder) if isinstance(holder, list) else holder.items():
        if isinstance(value, list):
            yield from _places(value)
        elif isinstance(value, ast.AST) and place not in ("annotation", "returns") and not _is_docstring(value):
            yield holder, place, value
            yield from () if isinstance(value, (*_UNSEEN, ast.JoinedStr)) else _places(vars(value))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _changes(node: Any) -> Iterator[ast.AST]:
    def replaced(**fields: Any) -> Any:
        return type(node)(**{**vars(node), **fields})

    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Constant(value=str(value)):
            yield ast.Constant(value + "X")
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
            yield replaced(test=ast.UnaryOp(ast.Not(), test))
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Call(args=[first, second, *rest]):
            yield replaced(args=[second, first, *rest])
        case ast.Expr() | ast.AugAssign() | ast.Raise() | ast.Break() | ast.Continue() | ast.Return():
            yield ast.Pass()
        case _ if type(node) in _SWAPS:
            yield _SWAPS[type(node)]()
