"""Strips what points at the answer from a title and a body. Code and ordinary prose stay whole."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from r2e_assets.curation.references import CHANGE_URL, GONE, SHA, mark_roles, strip_references

MAX_BODY_CHARS = 65_536  # GitHub's own limit

_CODE = "\x02"  # stands for a code span while the prose around it is edited
_SPAN = re.compile(r"``[^`].{0,500}?``|`[^`]{1,500}`")
_POINTER_SPAN = re.compile(rf"`+(?:{SHA}|{CHANGE_URL})`+")
_CHANGE_URL = re.compile(CHANGE_URL)
_FENCE = re.compile(r" {0,8}(`{3,}+|~{3,}+) ?([\w-]*+)[^`]*+$")
_DIFF_START = re.compile(r"diff --git |@@ -\d+(,\d+)? \+\d|Index: \S|--- (a/|/dev/null)")
_DIFF_LINE = re.compile(r"[-+ \\@]|diff |index |={5}|(new|old|deleted) (file )?mode|similarity |rename |$")
_TRAILER = re.compile(
    r"(?i) {0,8}(?:[*-] )?(?:\w{1,20}(?:-\w{1,20}){0,3}-(?:by|id)"
    r"|cc|reviewed-on|pr-url|differential revision|reviewers): "
)
_CHECKBOX = re.compile(r" {0,8}[-*+] \[[ xX]?\]")
_LINK_DEFINITION = re.compile(r" {0,3}\[([^\[\]]{1,100})\]: {0,4}(\S+)")
_HEADING = re.compile(r"(#{1,6}) |\*\*[^*]{1,60}\*\*:?$|(?i:check ?list):?$")
_RULE = re.compile(r"[-_=* ]{3,}+$")
_EMAIL = re.compile(
    r"<?(?<![\w.+\[\]-])(?!git@)[\w.+\[\]-]{1,64}@(?!example\.)[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[A-Za-z]{2,20}\b(?![(\w])>?"
)
_CONTROL = re.compile(r"\x1b\[[\d;]{0,20}m|[\x00-\x08\x0b-\x1f\x7f\ufeff]")


@dataclass(frozen=True)
class Stripped:
    title: str
    body: str
    found: dict[str, int]


def strip_leaks(title: str, body: str) -> Stripped:
    found: Counter[str] = Counter()
    title = _prose(" ".join(_CONTROL.sub("", title[:1000]).split()), found, is_title=True)
    body = _CONTROL.sub("", body[:MAX_BODY_CHARS].replace("\r\n", "\n").replace("\r", "\n"))
    lines = _without_empty_sections(list(_lines(body.split("\n"), found)))
    kept: list[str] = []
    for line, is_code in lines:
        if is_code or line.strip() or (kept and kept[-1]):
            kept.append(line if is_code else line.rstrip())
    while kept and (not kept[-1] or _RULE.match(kept[-1])):
        kept.pop()
    return Stripped(title, "\n".join(kept), dict(+found))


def _lines(lines: list[str], found: Counter[str]) -> Iterator[tuple[str, bool]]:
    """Yields each line that stays, and whether it is code."""
    labels = {link[1].lower() for link in map(_LINK_DEFINITION.match, lines) if link and _is_pointer(link[2])}
    at, in_comment, indented = 0, False, False
    while at < len(lines):
        line, start = lines[at], at
        at += 1
        if in_comment:
            _, closed, line = line.partition("-->")
            in_comment = not closed
            if in_comment:
                continue
        indented = line.startswith(("    ", "\t")) and (indented or not start or not lines[start - 1].strip())
        if fence := _FENCE.match(line):
            while at < len(lines) and not lines[at].lstrip().startswith(fence[1]):
                at += 1
            at += 1
            block = lines[start:at]
            if fence[2] in ("diff", "patch", "suggestion") or any(_DIFF_START.match(each.lstrip()) for each in block):
                found["diff"] += 1
            else:
                yield from ((_code(each, found), True) for each in block)
        elif _DIFF_START.match(line.lstrip()):
            while at < len(lines) and _DIFF_LINE.match(lines[at]):
                at += 1
            found["diff"] += 1
            yield "", False
        elif _CHECKBOX.match(line):
            while at < len(lines) and lines[at].startswith("  "):
                at += 1
            found["checklist"] += 1
        elif _TRAILER.match(line):
            found["trailer"] += 1
        elif (link := _LINK_DEFINITION.match(line)) and link[1].lower() in labels:
            found["link"] += 1
        elif indented and not line.lstrip().startswith(("- ", "* ")):
            yield _code(line, found), True
        else:
            text, in_comment = _prose_and_comments(line, labels, found)
            if text.strip() or not line.strip():
                yield text, False


def _prose_and_comments(line: str, labels: set[str], found: Counter[str]) -> tuple[str, bool]:
    """Returns the line without its comments, and whether one is still open at its end."""
    parts, in_comment = [], False
    for part in re.split(rf"({_SPAN.pattern}|<!--|-->)", line) if "<!--" in line else [line]:
        if part == "<!--" or (in_comment and part == "-->"):
            found["comment"] += not in_comment
            in_comment = part == "<!--"
        elif not in_comment:
            parts.append(part)
    text = "".join(parts)
    if labels:
        label_link = r"\[([^\[\]]{1,200})\](?:\[([^\[\]]{0,100})\])?"
        text = re.sub(label_link, lambda m: m[1] if (m[2] or m[1]).lower() in labels else m[0], text)
    return _prose(text, found), in_comment


def _prose(line: str, found: Counter[str], is_title: bool = False) -> str:
    spans: list[str] = []

    def set_aside(span: re.Match[str]) -> str:
        if _POINTER_SPAN.fullmatch(span[0]):
            found["commit"] += 1
            return GONE
        spans.append(_code(span[0], found))
        return f"{_CODE}{chr(0xF0000 + len(spans) - 1)}"

    line = _SPAN.sub(set_aside, mark_roles(line, found))
    line, count = _EMAIL.subn("", line)
    found["email"] += count
    return re.sub(f"{_CODE}(.)", lambda m: spans[ord(m[1]) - 0xF0000], strip_references(line, found, is_title))


def _code(text: str, found: Counter[str]) -> str:
    """Even code keeps no real person's address, and no link to a change."""
    text, emails = _EMAIL.subn("user@example.com", text)
    text, urls = _CHANGE_URL.subn("https://example.com", text)
    found.update(email=emails, url=urls)
    return text


def _is_pointer(url: str) -> bool:
    return strip_references(url, Counter()) != url


def _without_empty_sections(lines: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
    kept, next_level = [], 0  # the level of what follows: 0 for the end, 9 for text
    for line, is_code in reversed(lines):
        heading = None if is_code else _HEADING.match(line)
        level = (len(heading[1]) if heading[1] else 7) if heading else 9
        if heading and next_level <= level and (heading[1] or len(line.split()) <= 3):
            continue
        kept.append((line, is_code))
        next_level = level if line.strip() else next_level
    return kept[::-1]
