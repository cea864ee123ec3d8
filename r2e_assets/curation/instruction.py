"""Puts a problem statement together from the texts that there are, without the answer."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction
from r2e_assets.curation.leaks import strip_leaks

MIN_TITLE_WORDS = 5
MAX_CHARS = 12_000
_MIN_CODE_CHARS = 16  # a shorter line, such as `return None`, gives nothing away
_ENOUGH_WORDS = 40  # a text this long needs no help from the next best

# What a PR's later commits say about the PR, not about the problem.
_NOISE = re.compile(
    r"(?i)[-* ]{0,4}(?:\[pre-commit\.ci.*|for more information, see https://pre-commit\.ci"
    r"|(?:fixup|squash)! .*|merge .{0,30}branch.*"
    r"|wip|oops|nits?|typos?|lint(?:ing)?|format(?:ting)?|clean ?up|refactor|tests?|docs|-{3,}"
    r"|(?:apply|address(?:ed)?|implement) .{0,30}(?:review|suggestions?|comments|feedback).{0,40}"
    r"|update \S+\.\w{1,4}|(?:add|fix|update|run)(?:e?d|e?s)? (?:an? |the |more )?(?:unit )?"
    r"(?:tests?|typos?|lint\w*|format\w*|style|black|mypy|docs?|change ?(?:log|s)\S*(?: entry)?)"
    r"|.{0,4}generated with \[?claude code.*)\.?"
)


def compose(
    title: str,
    texts: Mapping[str, str],
    fix_lines: Collection[str],
    test_names: Collection[str] = (),
    interface: str = "",
) -> Instruction:
    """Joins the texts under the title. `texts` is by source, best first. Only the fix has the `fix_lines`."""
    cleaned = strip_leaks(title, "")
    found = Counter(cleaned.found)
    secrets = _Secrets(fix_lines, test_names, found)
    title = secrets.hide_names(cleaned.title)
    if secrets.quotes_fix(title):
        title = ""
    parts: dict[str, str] = {}
    seen = [_words(title)]
    for source, text in texts.items():
        if sum(len(part.split()) for part in parts.values()) >= _ENOUGH_WORDS and source != "changelog":
            continue
        stripped = strip_leaks("", text)
        found.update(stripped.found)
        body = "\n\n".join(_new_paragraphs(secrets.hide(stripped.body), seen))
        if re.search(r"\w{2}", body):
            parts[source] = body
    body = "\n\n".join(parts.values())
    if len(body) > MAX_CHARS:
        body = body[:MAX_CHARS].rpartition("\n")[0]
        if body.count("```") % 2:
            body += "\n```"
        body += "\n\n[The rest of the description is left out.]"
    if not body and not interface and len(title.split()) < MIN_TITLE_WORDS:
        raise Skip("instruction_too_thin", title)
    text = "\n\n".join(filter(None, [f"# {title}" if title else "", body, interface]))
    return Instruction(text=text, source="+".join(parts) or "title", stripped=dict(+found))


def changelog_entry(added: Iterable[str]) -> str:
    """Returns the prose among the lines that a change adds to a changelog."""
    heading = re.compile(r"(?i)#|[-=~^]{3,}$|\W{0,3}(version|unreleased|released|v?\d+\.\d)|\.\. ")
    lines = [line.strip() for line in added if line.strip() and not heading.match(line.strip())]
    text = re.sub(r"\n(?![-*+] )", " ", "\n".join(lines))
    return re.sub(
        r"(?m)^[-*+] +",
        "- ",
        re.sub(r"(?::(?:class|func|meth|attr|exc|data|mod):|\{(?:class|func|meth|attr|exc|data|mod)\})`~?", "`", text),
    )


class _Secrets:
    def __init__(self, fix_lines: Collection[str], test_names: Collection[str], found: Counter[str]) -> None:
        self._code = {squeezed for line in fix_lines if len(squeezed := "".join(line.split())) >= _MIN_CODE_CHARS}
        self._names = set(test_names)
        self._found = found

    def quotes_fix(self, line: str) -> bool:
        squeezed = "".join(line.split())
        return len(squeezed) >= _MIN_CODE_CHARS and any(code in squeezed for code in self._code)

    def hide_names(self, line: str) -> str:
        return re.sub(r"`*+(\w++)`*+", lambda word: "a test" if word[1] in self._names else word[0], line)

    def hide(self, text: str) -> str:
        """Drops each line that quotes the fix or names a hidden test, and a whole code block if it has one."""
        kept = []
        for block in re.findall(r"(?ms)^ *```.*?(?:^ *```[^\n]*|\Z)|^[^\n]*", text):
            if self.quotes_fix(block):
                self._found["fix"] += 1
            elif self._names.intersection(re.findall(r"\w+", block)):
                self._found["test_name"] += 1
            else:
                kept.append(block)
        return "\n".join(kept)


def _new_paragraphs(text: str, seen: list[set[str]]) -> Iterable[str]:
    in_code = False
    for paragraph in text.split("\n\n"):
        is_prose = not in_code and "```" not in paragraph
        in_code ^= bool(paragraph.count("```") % 2)
        if is_prose:
            paragraph = "\n".join(line for line in paragraph.split("\n") if not _NOISE.fullmatch(line)).strip("\n")
            words = _words(paragraph)
            # A commit's subject often only repeats the title.
            if not words or any(len(words - earlier) <= len(words) // 4 for earlier in seen[:1] + seen[-20:]):
                continue
            seen.append(words)
        yield paragraph


def _words(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.lower())}
