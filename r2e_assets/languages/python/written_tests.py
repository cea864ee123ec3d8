"""Checks on Python that a model wrote. It is parsed here, and run only in the sandbox."""

import ast

from r2e_assets.core.errors import Skip
from r2e_assets.languages.python.definitions import Function, parse

_INTROSPECTION = {"getsource", "getsourcelines", "__code__", "__file__", "__version__", "get_instructions"}


def parsed(text: str, what: str) -> ast.Module:
    if (module := parse(text)) is None:
        raise Skip("syntax_error", f"in the {what}")
    return module


def check_tests(text: str, min_tests: int, min_assertions: int) -> ast.Module:
    module = parsed(text, "tests")
    nodes = list(ast.walk(module))
    if used := _INTROSPECTION & names_in(module):
        raise Skip("tests_read_source", f"they use {min(used)}, and must check behaviour")
    tests = {node.name for node in nodes if isinstance(node, Function) and node.name.startswith("test")}
    assertions = {ast.dump(node) for node in nodes if _is_assertion(node)}
    if len(tests) < min_tests or len(assertions) < min_assertions:
        raise Skip("tests_too_weak", f"{min_tests} tests and {min_assertions} different, real assertions are needed")
    return module


def names_in(tree: ast.AST) -> set[str]:
    """Returns the names of the variables and attributes that the code uses."""
    found = (getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree))
    return {name for name in found if name}


def _is_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.With):
        return any("raises" in names_in(each) for each in node.items)
    if not isinstance(node, ast.Assert):
        return False
    test = node.test
    with_itself = isinstance(test, ast.Compare) and ast.dump(test.left) == ast.dump(test.comparators[0])
    return bool(names_in(test)) and not with_itself
