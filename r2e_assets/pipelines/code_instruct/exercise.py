"""What the model writes, the checks that need no run, and the broken solutions that its tests must catch."""

import ast
import re
from collections.abc import Callable, Iterable

from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction, Record
from r2e_assets.curation.demands import Demands
from r2e_assets.curation.describe import test_names
from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.curation.instruction import compose, with_sections
from r2e_assets.curation.interface import interface_section
from r2e_assets.curation.sections import demands_section
from r2e_assets.evidence.test_files import HiddenTest, TestFile
from r2e_assets.evidence.variants import Edited
from r2e_assets.languages import python
from r2e_assets.languages.python.definitions import Function, definitions
from r2e_assets.languages.python.test_syntax import SYNTAX
from r2e_assets.languages.python.written_tests import check_tests, names_in, parsed

MODULE = "task_module"
SOLUTION, TESTS = f"{MODULE}.py", f"tests/test_{MODULE}.py"
MIN_WORDS, MIN_TESTS, MIN_ASSERTIONS = 40, 3, 5
_STOCK = re.compile(
    r"(?i)fizz ?buzz|fibonacci|palindrom|anagram|two sum|factorial of|is prime|prime factors|roman numeral|leetcode"
    r"|human ?eval|\bmbpp\b|knapsack|longest (common|increasing)|(balanced|valid) (parenthes|bracket)|bubble sort"
    r"|reverse (a |the )?(string|linked list)|n queens|caesar cipher|count (the )?vowels|has close elements"
)


class Exercise(Record):
    title: str
    problem: str
    solution: str
    tests: str

    def checked_names(self, package: str, library: str) -> list[str]:
        """Returns the solution's names that the tests use. `library` is the package's source."""
        solution, tests = parsed(self.solution, "solution"), check_tests(self.tests, MIN_TESTS, MIN_ASSERTIONS)
        defined = {node.name for node in solution.body if isinstance(node, Function | ast.ClassDef)}
        names = sorted(defined & {*names_in(tests), *_imported(tests, MODULE)})
        if not names or not _imported(tests, MODULE):
            raise Skip("tests_miss_the_solution", f"they use no function or class of {MODULE}")
        if not _imported(solution, package) & names_in(solution):
            raise Skip("repository_not_used", f"the solution must import {package}, and use it")
        if len(self.problem.split()) < MIN_WORDS or any(name not in self.problem for name in names):
            raise Skip("problem_incomplete", f"it needs {MIN_WORDS} words, and must name {', '.join(names)}")
        if unsaid := [name for name in _expected_errors(tests) if name not in self.problem]:
            raise Skip("problem_incomplete", f"the tests expect {unsaid[0]}, and the problem does not say so")
        # What the library is itself about is no stock problem there.
        phrases = (found[0] for found in _STOCK.finditer(re.sub("[-_]", " ", f"{self.title} {self.problem}")))
        if stock := [phrase for phrase in phrases if phrase.lower() not in library.lower()]:
            raise Skip("stock_problem", stock[0])
        if taken := [name for name in names if re.search(rf"(?m)^(def|class) {name}\b", library)]:
            raise Skip("already_in_repository", taken[0])
        return names

    def instruction(self, graded: Iterable[str]) -> Instruction:
        text = f"{self.problem}\n\nPut the code in a new file, `/workspace/{SOLUTION}`."
        names = test_names(python.LANGUAGE.test_ids, graded, self.tests)
        file = TestFile.of(TESTS, self.tests.encode(), "", SYNTAX)
        code = GradedCode([HiddenTest(file, test, []) for test in file.tests], [file])
        prose = compose(self.title, {"model": text}, self.solution.splitlines(), names)
        interface = interface_section({}, {SOLUTION: definitions(SOLUTION, self.solution)}, code)
        demands = Demands(code, [Edited(SOLUTION, b"", self.solution.encode())], lambda words: ())
        return with_sections(
            prose, interface, demands_section(demands.unstated_in(f"{prose.text}\n{interface}"), "```" in prose.text)
        )

    def without(self, package: str) -> str:
        """Returns the solution with None in place of all that it imports from the package."""

        def cut(node: ast.AST) -> ast.AST:
            names = _imported(node, package) if isinstance(node, ast.Import | ast.ImportFrom) else None
            return parsed(f"{' = '.join(sorted(names))} = None", "stub").body[0] if names else node

        return _rewritten(self.solution, cut)


def _rewritten(source: str, change: Callable[[ast.AST], ast.AST]) -> str:
    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return change(self.generic_visit(node))

    return ast.unparse(Rewriter().visit(parsed(source, "solution"))) + "\n"


def _imported(tree: ast.AST, package: str) -> set[str]:
    """Returns the names that imports from the package bind."""
    return {
        alias.asname or alias.name.partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if (getattr(node, "module", None) or alias.name).partition(".")[0] == package and alias.name != "*"
    }


def _expected_errors(tests: ast.AST) -> list[str]:
    calls = (node for node in ast.walk(tests) if isinstance(node, ast.Call) and "raises" in names_in(node.func))
    return sorted(name for call in calls for each in call.args[:1] for name in names_in(each) if name[0].isupper())
