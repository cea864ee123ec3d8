"""How tests are written with Go's `testing` package and with testify."""

from r2e_assets.languages.syntax import Grammar
from r2e_assets.languages.test_syntax import TestSyntax, function_named

GRAMMAR = Grammar(
    "tree_sitter_go:language",
    named=(
        *("function_declaration", "method_declaration", "method_elem", "field_declaration"),
        *("type_spec", "type_alias", "const_spec", "var_spec"),
    ),
    opaque=("block", "parameter_list", "expression_list"),
)
SYNTAX = TestSyntax(
    grammar=GRAMMAR,
    declared=lambda node: function_named(node, "function_declaration", r"Test(?!Main$)"),
    check="if {left} != {right} {{ {first}.FailNow() }};",
    off_prefix="off",
    asserts_equal=r"(assert|require|is)\.(Equal|EqualValues|Exactly|DeepEqual|EqualError|Len)|(assert|check)Equal",
    asserts_part=r"(assert|require)\.(Contains|ErrorContains)|(assert|check)(String)?Contains",
    asserts_true=r"(assert|require|is)\.True",
    is_equal=r"reflect\.DeepEqual|(bytes|slices|maps|cmp)\.Equal",
    has_part=r"strings\.(Contains|HasPrefix|HasSuffix)",
    keeps_value=r"strings\.Join|string|u?int\d*",
    runs_subtest=r"\w+\.Run",
    fails=r"\w+\.(Errorf?|Fatalf?|Fail|FailNow)\b",
    opposites={"NoError": "Error", "False": "True", "Nil": "NotNil", "NotNil": "Nil"},
)
