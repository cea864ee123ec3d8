"""Takes the tests out of a Rust source file, and puts them back. Generation and grading share it.

It reads token trees, as the compiler does before it parses: brackets always balance there, so the extent of an item is
exact whatever it holds. It needs no package, which the verifier could not import.
"""

from __future__ import annotations

import hashlib
import re
from typing import Iterator, NamedTuple

DOC_PREFIX = "r2e_doc_"
_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*)
      | [bc]?r(?P<hashes>\#*)".*?(?:"(?P=hashes)|\Z) | "(?:[^"\\]|\\.)*"? | '(?:\\.[^'\n]{0,9}|[^'\\])' | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_TEST_FUNCTION = re.compile(r"# \[ (\w+ : : )*(test|rstest|test_case|quickcheck) [\](]")
_TEST_ONLY = re.compile(r"# \[ cfg \( (all \( ([^()]*(\([^()]*\))? , )*)?(doc)?test [,)]")
_ENDS_WITH_SEMICOLON = re.compile(r"(pub (\( \) )?)?(use|static|type|const \w+ :) ")
_MODULE = re.compile(r"(?:pub (?:\( \) )?)?mod (?:r # )?(\w+) \{ \} $")
_EXAMPLE = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})([^\n]*)\n(.*?)^[ \t]*\1")
_RUST_FENCE = re.compile(r"(rust|should_panic|no_run|compile_fail|edition\d+|E\d+|[ ,\t\r])*")
_MAX_DEPTH = 50


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Item(NamedTuple):
    start: int  # of its first attribute or doc comment
    end: int
    attributes: str  # their tokens, with a space after each
    outline: str  # its other tokens in the same way, without those inside brackets
    body: list[Token]  # from its last opening bracket on

    @property
    def is_test(self) -> bool:
        return bool(_TEST_FUNCTION.search(self.attributes) or _TEST_ONLY.search(self.attributes))

    @property
    def module(self) -> str:
        found = _MODULE.match(self.outline)
        return found[1] if found else ""


class Extras(NamedTuple):
    """Code to put in with the tests."""

    before: str = ""
    in_modules: str = ""
    beside_functions: str = ""


_NO_EXTRAS = Extras()


def split(text: str) -> tuple[str, str]:
    """Returns the source and the tests. Those are test-only items inside their modules, then the doc examples."""
    source = restore(text, "")
    examples = "".join(dict.fromkeys(_examples(source)))
    return " ".join(token.text for token in _tokens(source, docs=False)), _tests(text, _tokens(text), 0) + examples


def restore(text: str, tests: str, extras: Extras = _NO_EXTRAS) -> str:
    """Returns `text` with `tests` in place of its own."""
    return _restore(text, _tokens(text), 0, len(text), tests, _tokens(tests), extras, 0)


def _tests(text: str, tokens: list[Token], depth: int) -> str:
    parts = []
    for item in _items(tokens):
        if item.is_test:
            parts.append(f"{text[item.start : item.end]}\n")
        elif item.module and depth < _MAX_DEPTH and (inner := _tests(text, item.body[1:-1], depth + 1)):
            parts.append(f"mod r#{item.module} {{\n{inner}}}\n")
    return "".join(parts)


def _restore(
    text: str, tokens: list[Token], start: int, end: int, tests: str, wanted: list[Token], extras: Extras, depth: int
) -> str:
    macros, last, nested, has_function = "", "", {}, False
    for item in _items(wanted):
        piece = tests[item.start : item.end]
        if not item.is_test:
            nested[item.module] = item.body[1:-1]
        elif "macro_use" in item.attributes or item.outline.startswith("macro_rules"):
            macros += f"{piece}\n"  # a macro is known only below its definition
        elif item.module and "doctest" not in item.attributes:
            last += f"\n{piece[:-1]}{extras.in_modules}}}"
        else:
            last += f"\n{piece}"
            has_function |= bool(_TEST_FUNCTION.search(item.attributes))
    result, at = [], start
    for item in _items(tokens):
        result += [text[at : item.start], macros]
        macros, at = "", item.start
        if item.is_test:
            at = item.end
        elif item.module and depth < _MAX_DEPTH:
            inside, at = item.body[0].end, item.body[-1].start
            body = _restore(text, item.body[1:-1], inside, at, tests, nested.get(item.module, []), extras, depth + 1)
            result += [text[item.start : inside], body]
    added = macros + last + (extras.beside_functions if has_function else "")
    return "".join([*result, text[at:end], f"\n{extras.before}{added}" if added else ""])


def _tokens(text: str, docs: bool = True) -> list[Token]:
    """Returns the tokens. The only comments among them document the next item, and must go where it goes."""
    tokens, at = [], 0
    while found := _TOKEN.search(text, at):
        start, at = found.span()
        if found[0] == "/*":
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(text, at)):
                depth, at = depth + (1 if edge[0] == "/*" else -1), edge.end()
            at = len(text) if depth else at
        if not found["comment"] or (docs and re.match(r"///(?!/)|/\*\*(?![*/])", text[start : start + 4])):
            tokens.append(Token(text[start:at], start, at))
    return tokens


def _items(tokens: list[Token]) -> Iterator[Item]:
    """Yields the items of one module, without its inner attributes."""
    first, opened, depth, attributes, outline = 0, 0, 0, "", ""
    for at, token in enumerate(tokens):
        word = token.text
        depth -= depth > 0 and word in (")", "]", "}")
        is_doc = word.startswith(("///", "/**"))
        if not outline and (depth or is_doc or word in ("#", "!", "[", "]")):
            attributes += "" if is_doc else f"{word[:40]} "
            if not depth and word == "]" and attributes.startswith("# ! "):
                first, attributes = at + 1, ""
        elif not depth:
            outline += f"{word[:200]} " if len(outline) < 1000 else ""
            if word == ";" or (word == "}" and not _ENDS_WITH_SEMICOLON.match(outline)):
                yield Item(tokens[first].start, token.end, attributes, outline, tokens[opened : at + 1])
                first, attributes, outline = at + 1, "", ""
        if word in ("(", "[", "{"):
            opened, depth = opened if depth else at, depth + 1


def _examples(source: str) -> Iterator[str]:
    """An example sees the crate from outside, so it can stand anywhere, and outlive the item that it documented."""
    for comment in re.findall(r"(?m)(?:^[ \t]*//[/!].*\n)+", source):
        for fence, kind, code in _EXAMPLE.findall(re.sub(r"(?m)^[ \t]*//[/!] ?", "", comment)):
            if _RUST_FENCE.fullmatch(kind):
                name = DOC_PREFIX + hashlib.sha256(code.encode(errors="replace")).hexdigest()[:10]
                lines = f"{fence}{kind}\n{watched(code, name, 'should_panic' in kind)}{fence}".split("\n")
                yield "".join(["#[cfg(doctest)]\n", *(f"/// {line}\n" for line in lines), f"mod {name} {{}}\n"])


def watched(code: str, name: str, panics: bool = False) -> str:
    """Adds a guard to code that is judged by its exit code. It reports a proper end, which `exit` prevents."""
    guard = (
        "struct R2e; impl ::std::ops::Drop for R2e { fn drop(&mut self) {"
        f" if ::std::thread::panicking() != {str(panics).lower()} {{ return }}"
        f' let _ = ::std::env::var("R2E_REPORT").map(|to| ::std::fs::write(to, "ended {name}\\n")); }} }}'
        " let _r2e = R2e;"
    )
    found = re.search(r"\bfn main\(\)[^{]*\{", code) or re.match(r"(?s)(.*(#!\[|extern crate )[^\n]*\n)?", code)
    assert found
    return f"{code[: found.end()]}\n{guard}\n{code[found.end() :]}"
