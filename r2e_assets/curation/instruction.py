"""Puts a problem statement together from the texts that there are, without the answer."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from r2e_assets.core.errors import Skip
from r2e_assets.core.records import Instruction
from r2e_assets.curation.leaks import strip_leaks
from r2e_assets.curation.method import Method
from r2e_assets.curation.prose import by_sentence, without_credits

MIN_TITLE_WORDS = 5
MAX_CHARS = 12_000
UNTITLED = "# Make the change that is described below"
_MIN_CODE_CHARS = 16  # a shorter line, such as `return None`, gives nothing away
_BY_THE_AUTHOR = ("pr_body", "commit_message", "pr_commits")  # these are written for those who read the diff
_SQUASHED_TITLE = re.compile(r"(?m)(?:\A|(?<=\n\n))\* [^\n]*(?=\n\n|\s*\Z)")  # one step of a PR, as GitHub lists it
# The first paragraph, with the examples and lists that follow it.
_OPENING = re.compile(r"\s*(?:(?:```(?s:.*?)```|[^\n])+\n?|\n+(?=```|[ \t]+\S|[-*>$] |>>> ))+")
_ENOUGH_FOR_USERS = 7  # a changelog entry of this many words takes the place of the commit messages
_ENOUGH_WORDS = 30  # a text this long needs no help from the next best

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
    method: Method | None = None,
) -> Instruction:
    """Joins the texts under the title. `texts` is by source, best first. Only the fix has the `fix_lines`."""
    cleaned = strip_leaks(title, "")
    found = Counter(cleaned.found)
    secrets = _Secrets(fix_lines, test_names, method, found)
    title = secrets.hide_in_title(cleaned.title)
    parts: dict[str, str] = {}
    seen = [_words(title)]
    for source, text in texts.items():
        is_enough = sum(len(part.split()) for part in parts.values()) >= _ENOUGH_WORDS
        is_told_for_users = secrets.hides_steps and len(parts.get("changelog", "").split()) >= _ENOUGH_FOR_USERS
        if source != "changelog" and (is_enough or is_told_for_users):
            continue
        stripped = strip_leaks("", secrets.of_a_commit(text) if source == "commit_message" else text)
        found.update(stripped.found)
        body = "\n\n".join(_new_paragraphs(secrets.hide(stripped.body, source in _BY_THE_AUTHOR), seen))
        if re.search(r"\w{2}", body):
            parts[source] = body
    body = "\n\n".join(parts.values())
    if len(body) > MAX_CHARS:
        body = body[:MAX_CHARS].rpartition("\n")[0]
        if body.count("```") % 2:
            body += "\n```"
        body += "\n\n[The rest of the description is left out.]"
    text = "\n\n".join(filter(None, [f"# {title}" if title else "", body]))
    return Instruction(text=text, source="+".join(parts) or "title", stripped=dict(+found))


def with_sections(prose: Instruction, *sections: str, least_title_words: float = MIN_TITLE_WORDS) -> Instruction:
    """Raises Skip if there is only a title, and that is too short."""
    if prose.source == "title" and not any(sections) and len(prose.text.split()[1:]) < least_title_words:
        raise Skip("instruction_too_thin", prose.text.removeprefix("# "))
    heading = "" if prose.text.startswith("# ") else UNTITLED
    return prose.replace(text="\n\n".join(filter(None, [heading, prose.text, *sections])))


def changelog_entry(added: Iterable[str]) -> str:
    """Returns the prose among the lines that a change adds to a changelog."""
    heading = re.compile(
        r"(?i)#|[-=~^]{3,}$|\W{0,3}(version|unreleased|released|v?\d+\.\d)|\.\. |\*{0,2}\w[\w ]{0,20}\*{0,2}:$"
    )
    lines = [line.strip() for line in added if line.strip() and not heading.match(line.strip())]
    text = re.sub(r"\n(?![-*+] )", " ", "\n".join(lines))
    return re.sub(
        r"(?m)^[-*+] +",
        "- ",
        re.sub(r"(?::(?:class|func|meth|attr|exc|data|mod):|\{(?:class|func|meth|attr|exc|data|mod)\})`~?", "`", text),
    )


class _Secrets:
    def __init__(
        self, fix_lines: Collection[str], test_names: Collection[str], method: Method | None, found: Counter[str]
    ) -> None:
        self._code = {squeezed for line in fix_lines if len(squeezed := "".join(line.split())) >= _MIN_CODE_CHARS}
        self._names, self._method, self._found = set(test_names), method, found
        self.hides_steps = bool(method and method.judges_wording)

    def hide_in_title(self, title: str) -> str:
        """Where the diff is graded, the title is what is asked for, even if that is a way of doing something."""
        title = re.sub(r"`*+(\w++)`*+", lambda word: "a test" if word[1] in self._names else word[0], title)
        if self._quotes_fix(title):
            return ""
        return self._sentence(title) if self.hides_steps else without_credits(title)

    def of_a_commit(self, message: str) -> str:
        """A message opens with the problem, and goes on to the fix. Beside a reproduction, the opening is enough."""
        message = _SQUASHED_TITLE.sub("", message) if self.hides_steps else message
        opening = _OPENING.match(message) if self._method and self._method.is_shown else None
        self._found.update(method=bool(opening and message[opening.end() :].strip()))
        return opening[0] if opening else message

    def hide(self, text: str, is_by_the_author: bool) -> str:
        """Drops each sentence and block of code that quotes the fix, tells its method or names a hidden test."""
        is_strict = is_by_the_author and self.hides_steps
        return by_sentence(text, self._up_to_the_inner_workings if is_strict else self._each, self._may_stay)

    def _each(self, sentences: list[str]) -> list[str]:
        return list(map(self._sentence, sentences))

    def _up_to_the_inner_workings(self, sentences: list[str]) -> list[str]:
        """Once a paragraph has turned to how the code works inside, it stays there."""
        kept = self._each(sentences)
        at = next((at for at, each in enumerate(kept) if self._turns_inward(each, is_first=not at)), None)
        self._found.update(method=at is not None)
        return kept[:at]

    def _turns_inward(self, sentence: str, is_first: bool) -> bool:
        method = self._method
        return bool(
            method and (method.is_about_the_inside(sentence) or (not is_first and method.is_an_order(sentence)))
        )

    def _sentence(self, sentence: str) -> str:
        if not self._may_stay(sentence):
            return ""
        anonymous = without_credits(sentence)
        kept = self._method.without(anonymous) if self._method else anonymous
        self._found.update(credit=anonymous != sentence, method=kept != anonymous)
        return kept

    def _may_stay(self, text: str) -> bool:
        if self._quotes_fix(text):
            self._found["fix"] += 1
        elif self._names.intersection(re.findall(r"\w+", text)):
            self._found["test_name"] += 1
        else:
            return True
        return False

    def _quotes_fix(self, text: str) -> bool:
        squeezed = "".join(text.split())
        return len(squeezed) >= _MIN_CODE_CHARS and any(code in squeezed for code in self._code)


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
