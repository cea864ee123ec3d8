"""The mutation operators. Each makes one small change to what code does, by editing its text in place."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from r2e_assets.languages import nodes
from r2e_assets.languages.code_syntax import CodeSyntax
from r2e_assets.languages.syntax import field_of, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# An operator reads one node. For each change that it can make there, it yields a node and the text to take its place.
type Changes = Iterator[tuple[Node, str]]
type Operator = Callable[[Node, CodeSyntax], Changes]

_BRANCHES = {*nodes.CONDITIONS, "elif_clause", "while_statement", "while_expression", "ternary_expression"}
_UPDATES = {
    "augmented_assignment",
    "augmented_assignment_expression",
    "compound_assignment_expr",
    "assignment_statement",
}
_LISTS = {"argument_list", "list", "tuple", "set", "dictionary", "array", "object"}
_ERRORS = {"raise_statement", "throw_statement", "assert_statement"}
_DROPPABLE = {
    *("expression_statement", "assignment_statement", "inc_statement", "dec_statement", "defer_statement"),
    *("raise_statement", "throw_statement", "return_statement", "break_statement", "continue_statement"),
    "delete_statement",
}
_WORDS_A_MESSAGE = re.compile(r"(.*\.)?(warn|Errorf|expect|cast|TypeVar|\w*(Error|Exception|Warning))|errors\.New")
_IGNORES_ORDER = re.compile(r"(.*\.)?(min|max|isinstance|issubclass|[gs]etattr|hasattr|gcd)")


class Mutation(NamedTuple):
    operator: str
    node: Node  # what it replaces
    text: str

    def applied(self, source: bytes) -> bytes:
        return source[: self.node.start_byte] + self.text.encode() + source[self.node.end_byte :]


def mutations(source: bytes, syntax: CodeSyntax, rows: Collection[int]) -> list[Mutation]:
    """Returns every mutation of what begins on these lines, which count from 0. An error's wording is left alone."""
    return [
        Mutation(name, target, text)
        for node in syntax.nodes_on(source, rows)
        if not any(map(_holds_a_message, nodes.ancestors(node)))
        for name, operator in OPERATORS.items()
        for target, text in operator(node, syntax)
        if target.start_point.row in rows and text != text_of(target)
    ]


def _holds_a_message(node: Node) -> bool:
    if node.type in nodes.CALLS:
        return bool(_WORDS_A_MESSAGE.fullmatch(nodes.callee(node)))
    return node.type in _ERRORS or node.type in nodes.STRINGS or node.type in ("token_tree", "attribute_item")


def _swap_sign(signs: Mapping[str, str], node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in nodes.OPERATIONS or node.type in _UPDATES:
        joins_text = any(each.type in nodes.STRINGS for each in node.named_children)
        for sign in node.children:
            if not sign.is_named and sign.type in signs and not (joins_text and sign.type in _ARITHMETIC):
                yield sign, signs[sign.type]


def _condition(node: Node) -> Node | None:
    if node.type == "conditional_expression":
        return nodes.parts(node)[1]
    condition = field_of(node, "condition") if node.type in _BRANCHES else None
    if condition and condition.type == "parenthesized_expression":
        condition = nodes.parts(condition)[0]
    return condition if condition and not condition.type.startswith("let_") else None


def _negate_condition(node: Node, syntax: CodeSyntax) -> Changes:
    condition = _condition(node)
    if condition and condition.type not in nodes.OPERATIONS and not any(_drop_negation(condition, syntax)):
        is_one_term = condition.type in nodes.CALLS or re.fullmatch(r"[\w.]+", text_of(condition))
        yield condition, syntax.negation + (text_of(condition) if is_one_term else f"({text_of(condition)})")


def _force_condition(node: Node, syntax: CodeSyntax) -> Changes:
    if (condition := _condition(node)) and not node.type.startswith("while"):
        yield from ((condition, truth) for truth in syntax.truths)


def _drop_negation(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in ("not_operator", "unary_expression", "unary_operator") and node.children[0].type in (
        "not",
        "!",
        "-",
    ):
        yield node, text_of(node.children[-1])


def _drop_operand(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in nodes.OPERATIONS and text_of(field_of(node, "operator")) in (*_LOGIC, "??"):
        yield from ((node, text_of(side)) for side in nodes.parts(node))


def _loosen_comparison(node: Node, syntax: CodeSyntax) -> Changes:
    """Asks whether a value is true, where the code asks whether it is one particular value, such as None."""
    sides, signs = nodes.parts(node), [each.type for each in node.children if not each.is_named]
    if node.type in nodes.OPERATIONS and syntax.has_truthiness and len(sides) == 2 and signs[0] in _IS_EQUAL:
        value, mark = map(text_of, sides)
        if sides[1].type in nodes.BOOLEANS | nodes.NOTHINGS or signs[0].startswith("is"):
            yield node, value if _IS_EQUAL[signs[0]] == (mark == syntax.truths[0]) else syntax.negation + value


def _swap_function(node: Node, syntax: CodeSyntax) -> Changes:
    callee = field_of(node, "function") if node.type in nodes.CALLS else None
    name = callee and (field_of(callee, "attribute", "property", "field") or callee)
    if name and text_of(name) in _KINDRED:
        yield name, _KINDRED[text_of(name)]


def _drop_item(node: Node, syntax: CodeSyntax) -> Changes:
    """Leaves out one named argument of a call, or one item of a list that has several."""
    items = nodes.parts(node)
    for item in items if node.type in _LISTS and len(items) > 1 else ():
        if node.type != "argument_list" or item.type in ("keyword_argument", "dictionary_splat"):
            rest = ", ".join(text_of(each) for each in items if each != item)
            comma = "," if node.type == "tuple" and len(items) == 2 else ""
            yield node, f"{text_of(node)[0]}{rest}{comma}{text_of(node)[-1]}"


def _end_loop_early(node: Node, syntax: CodeSyntax) -> Changes:
    """Has a loop handle only its first item."""
    body = field_of(node, "body") if node.type in nodes.LOOPS else None
    if body and body.type in nodes.SEQUENCES:
        text = text_of(body)
        if not syntax.empty:
            yield body, f"{text[:-1]}\nbreak; }}"
        elif body.start_point.row > node.start_point.row:
            yield body, f"{text}\n{' ' * body.start_point.column}break"


def _drop_method(node: Node, syntax: CodeSyntax) -> Changes:
    owner = node.parent and node.parent.parent
    is_a_function = node.type in ("function_definition", "decorated_definition", "method_definition")
    if is_a_function and owner and owner.type in ("class_definition", "class_declaration"):
        yield node, syntax.empty


def _change_number(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in nodes.NUMBERS and (found := re.fullmatch(r"(0|[1-9]\d{0,8})((?:\.|_?[iuf]).*)?", text_of(node))):
        yield node, f"{int(found[1]) + 1}{found[2] or ''}"


def _flip_boolean(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in nodes.BOOLEANS:
        yield node, syntax.truths[text_of(node) == syntax.truths[0]]


def _change_string(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in nodes.STRINGS:
        yield node, re.sub(r"""["]{3}|'{3}|["'`]""", r"\g<0>X", text_of(node), count=1)


def _swap_arguments(node: Node, syntax: CodeSyntax) -> Changes:
    given = nodes.arguments(node)[:2] if node.type in nodes.CALLS else []
    is_free = not _IGNORES_ORDER.fullmatch(nodes.callee(node)) and not _holds_a_message(node)
    if len(given) == 2 and is_free and not any(re.search("keyword|splat|spread", each.type) for each in given):
        first, second = given
        source, start = node.text or b"", node.start_byte
        pieces = (
            source[: first.start_byte - start],
            second.text or b"",
            source[first.end_byte - start : second.start_byte - start],
            first.text or b"",
            source[second.end_byte - start :],
        )
        yield node, b"".join(pieces).decode(errors="replace")


def _drop_call(node: Node, syntax: CodeSyntax) -> Changes:
    """Leaves a method's receiver, or a function's one argument, in place of the call."""
    if node.type in nodes.CALLS and node.parent and node.parent.type != "expression_statement":
        receiver, given = (
            field_of(field_of(node, "function") or node, "object", "value", "operand"),
            nodes.arguments(node),
        )
        if receiver and not given and text_of(receiver) not in ("self", "this"):
            yield node, text_of(receiver)
        elif len(given) == 1 and not re.search("keyword|splat|spread", given[0].type) and not _holds_a_message(node):
            is_one_term = given[0].type in nodes.CALLS or re.fullmatch(r"[\w.]+", text_of(given[0]))
            yield node, text_of(given[0]) if is_one_term else f"({text_of(given[0])})"


def _drop_statement(node: Node, syntax: CodeSyntax) -> Changes:
    if node.type in _DROPPABLE and not _defines_a_name(node) and node.children[0].type not in nodes.CONDITIONS:
        yield from _dropped(node, syntax)


def _drop_branch(node: Node, syntax: CodeSyntax) -> Changes:
    is_a_statement = node.type == "if_statement" or not field_of(node, "alternative")
    if node.type in nodes.CONDITIONS and is_a_statement and node.parent and node.parent.type in nodes.SEQUENCES:
        yield from _dropped(node, syntax)


def _dropped(statement: Node, syntax: CodeSyntax) -> Changes:
    if not syntax.is_needed_to_build(statement):
        yield statement, syntax.empty


def _defines_a_name(statement: Node) -> bool:
    """Without such a statement the code only fails for want of the name, which any test would notice."""
    assignment = statement.named_children[0] if statement.named_child_count else statement
    target = field_of(assignment, "left") if assignment.type == "assignment" else None
    if not target or target.type in ("attribute", "subscript"):
        return False
    function = nodes.enclosing(statement, nodes.FUNCTIONS)
    above = (function.text or b"")[: statement.start_byte - function.start_byte] if function else b""
    return not re.search(rb"\b%s\b" % re.escape(target.text or b""), above)


def _both_ways(*pairs: tuple[str, str]) -> dict[str, str]:
    return {one: other for pair in pairs for one, other in (pair, pair[::-1])}


_IS_EQUAL = {"is": True, "==": True, "===": True, "is not": False, "!=": False, "!==": False}
_KINDRED = _both_ways(
    *(("min", "max"), ("any", "all"), ("some", "every"), ("floor", "ceil"), ("lower", "upper")),
    *(("startswith", "endswith"), ("startsWith", "endsWith"), ("starts_with", "ends_with"), ("HasPrefix", "HasSuffix")),
    *(("partition", "rpartition"), ("lstrip", "rstrip"), ("indexOf", "lastIndexOf")),
) | {"strip": "rstrip", "sorted": "list"}
_LOGIC = _both_ways(("and", "or"), ("&&", "||"))
_ARITHMETIC = _both_ways(("+", "-"), ("+=", "-="), ("*", "/"), ("<<", ">>"), ("&", "|")) | {"//": "*", "%": "*"}
_OPPOSITES = _both_ways(("==", "!="), ("===", "!=="), ("is", "is not"), ("in", "not in"), ("<", ">="), (">", "<="))

OPERATORS: dict[str, Operator] = {
    "invert_comparison": partial(_swap_sign, _OPPOSITES),
    "shift_boundary": partial(_swap_sign, _both_ways(("<", "<="), (">", ">="))),
    "swap_logic": partial(_swap_sign, _LOGIC),
    "swap_arithmetic": partial(_swap_sign, _ARITHMETIC),
    "negate_condition": _negate_condition,
    "force_condition": _force_condition,
    "drop_negation": _drop_negation,
    "drop_operand": _drop_operand,
    "loosen_comparison": _loosen_comparison,
    "change_number": _change_number,
    "flip_boolean": _flip_boolean,
    "change_string": _change_string,
    "swap_arguments": _swap_arguments,
    "swap_function": _swap_function,
    "drop_call": _drop_call,
    "drop_item": _drop_item,
    "end_loop_early": _end_loop_early,
    "drop_statement": _drop_statement,
    "drop_branch": _drop_branch,
    "drop_method": _drop_method,
}
