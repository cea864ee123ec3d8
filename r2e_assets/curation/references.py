"""Takes pointers to issues, PRs and commits out of one line of prose, and mends the sentence around them.

Every repetition in these patterns is bounded or cannot backtrack, so the time is linear in the text.
"""

import re
from collections import Counter

GONE = "\x01"  # stands where a reference was, until its sentence is mended

_HOST = r"(?:[\w-]{1,40}\.){0,3}(?:github|githubusercontent|gitlab|bitbucket|codeberg)\.(?:com|org)"
_PATH = r"[^\s<>()\[\]\"'`]{0,1000}(?<![.,;:!?])"
_CHANGE = r"/(?:pulls?|issues|commits?|compare|merge_requests|pull-requests|advisories)/"
CHANGE_URL = rf"https?://[^\s<>()\[\]\"'`]{{1,200}}?{_CHANGE}(?:{_PATH})"
_URL = rf"(?<![\w./@-])(?:(?:https?://)?{_HOST}/(?:{_PATH})|{CHANGE_URL})"
_REPO = r"(?:[\w.-]{1,60}/){1,4}[\w.-]{1,100}"
_CLOSES = r"(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|address(?:e[sd])?|solve[sd]?|implements)"
_POINTS = (
    r"(?:see(?: also)?|refs?|references?|re|cf|related(?: to| issues?)?|relates to"
    r"|follow(?:s|ing)?[- ]?up(?: to| on| of| for| from)?"
    r"|supersedes|replaces|reverts|part of|depends on|based on|split from|continues|continuation of|backport of|xref"
    r"|(?:cherry[- ]picked|ported) from|introduced (?:in|by)|reported in|discussed (?:in|at)|for)"
)
_NOUN = r"(?:the )?(?:issues?|bugs?|tickets?|PRs?|MRs?|pull requests?|merge requests?|discussions?|commits?)"
# Seven hex digits may also be a word or a number, such as ed25519 or 1e10000.
SHA = r"(?<![\w./#=+-])(?!\d+(?:e\d+)?\b|[a-f]+\d*\b)(?:[0-9a-f]{40}|[0-9a-f]{7,12})(?![\w/=+-]|\.\w)"

ROLE = re.compile(
    r"(?::(?:issue|pr|pull|gh|ghissue|ghpull|commit|cve|ghsa):|\{(?:issue|pr|pull|gh|commit)\})`[^`\n]{1,80}`"
)
_LINKS = (
    re.compile(rf"!?\[(?P<text>[^\[\]]{{0,300}})\]\(\s?<?{_URL}>?(?: \"[^\"]{{0,200}}\")?\)", re.IGNORECASE),
    re.compile(rf"<a [^<>]{{0,200}}?href=[\"']?{_URL}[^<>]{{0,200}}>(?P<text>.{{0,300}}?)</a>", re.IGNORECASE),
    re.compile(r"\[(?P<text>(?:[\w./-]{0,100}#|GH-)\d{1,8})\](?:\([^()\s]{0,500}\)|\[[^\[\]]{0,60}\])?"),
)
_REFERENCES = {
    "url": re.compile(rf"<{_URL}>|{_URL}", re.IGNORECASE),
    "commit": re.compile(rf"(?<![\w./-]){_REPO}@[0-9a-f]{{7,40}}\b|{SHA}|(?<=\bcommit )[0-9a-f]{{7,40}}\b"),
    "issue": re.compile(
        rf"(?<![\w./-]){_REPO}[#!]\d{{1,8}}\b|\b(?:gh|bpo)-\d{{1,8}}\b|(?<![\w&#$!])[#!][1-9]\d{{0,4}}\b(?!\.\d)"
        r"|\b(?:issue|PR|MR|pull request|GH) ?#?\d{1,8}\b(?!\.\d)|(?<=\()#\d{6,7}(?=\)\s?(?:$|\(#))",
        re.IGNORECASE,
    ),
    "advisory": re.compile(
        r"\b(?:CVE-\d{4}-\d{4,8}|GHSA(?:-\w{4}){3}|(?:PYSEC|RUSTSEC|GO|OSV)-\d{4}-\d{1,6})\b", re.IGNORECASE
    ),
}
# Six digits are a colour, unless a keyword says otherwise.
_LONG_NUMBER = re.compile(
    rf"\b((?:{_CLOSES}|refs?|related to|bug)\W{{1,5}}|{GONE},? (?:and )?)#[1-9]\d{{5,7}}\b", re.IGNORECASE
)
_NOT_AN_ISSUE = re.compile(r"(?i)\b(?:colou?r|background|hex|step|option|item|case|rule|line|row|attempt|example):? $")

_LIST = re.compile(rf"(?:\b{_NOUN}:? )?{GONE}(?:(?:[,;/&+ `]|and\b|or\b|{_NOUN}){{0,5}}{GONE})*+", re.IGNORECASE)
_HEDGE = r"(?:also|and|this(?: PR| commit)?|partially|partly|should)"
_KEYWORD = rf"(?:{_HEDGE} ){{0,3}}[*_]{{0,2}}(?:{_CLOSES}|{_POINTS})[*_:.]{{0,3}}"
_CLAUSE = rf"(?:{_KEYWORD} {{0,3}}){{0,2}}{GONE}"
_BRACKETED = re.compile(rf" ?[(\[](?:{_CLAUSE}[,;.]? ?){{1,8}}[)\]]", re.IGNORECASE)
_SENTENCE = re.compile(
    rf"(^|(?<=[.!?] ))(?:[\w ]{{1,25}}: ?)?(?:{_CLAUSE}[,;]? ?){{1,8}}"
    r"(?:for (?:more |the )?(?:background|context|details?|info\w{0,7}|discussion))?(?:[.:!](?: |$)|[-\u2013] |$)",
    re.IGNORECASE,
)
_TRAILING = re.compile(rf"(?:[,;-] ?| (?=(?:clos|fix|resolv)es|refs? )){_CLAUSE}(?=\.?$)", re.IGNORECASE)
_APPENDED = re.compile(
    rf"(?:(?<=[.!?]) {{0,4}}|(?<!\b(?:to|of|by|on))(?<!\bfor)(?<!\b(?:from|with|like))(?<!ix)(?<!ixes) ){GONE}$"
)
_PLACE = re.compile(rf" \b(?:in|at|as|per|via|under) {GONE}(?!')", re.IGNORECASE)
_OBJECT = re.compile(rf"\b({_CLOSES}):? {GONE}", re.IGNORECASE)
_CAUSE = re.compile(rf"\b(by|since|after|before|backports?|reverts?) {GONE}", re.IGNORECASE)
_BULLET = re.compile(r" {0,12}(?:[-*+>]|\d{1,3}\.|#{1,6}) {1,4}")


def mark_roles(line: str, found: Counter[str]) -> str:
    """Sphinx's roles look like code spans, so they are taken out before those are set aside."""
    line, count = ROLE.subn(GONE, line)
    found["issue"] += count
    return line


def strip_references(line: str, found: Counter[str], is_title: bool = False) -> str:
    for pattern in _LINKS:
        line, count = pattern.subn(lambda link: link["text"] or GONE, line)
        found["link"] += count
    for kind, pattern in _REFERENCES.items():
        before = line.count(GONE)
        line = pattern.sub(lambda m: m[0] if _is_label(m) else GONE, line)
        found[kind] += line.count(GONE) - before
    for _ in range(4):
        line, count = _LONG_NUMBER.subn(rf"\1{GONE}", line)
        found["issue"] += count
    if GONE not in line:
        return line
    bullet = _BULLET.match(line)
    lead = bullet[0] if bullet else ""
    line = _BRACKETED.sub("", _LIST.sub(GONE, line[len(lead) :].strip()))
    line = _TRAILING.sub("", _SENTENCE.sub("", line))
    line = _APPENDED.sub("", _PLACE.sub("", line))
    line = re.sub(rf"^{GONE}\W{{1,3}}(?=[A-Z])", "", line)
    if is_title:
        line = re.sub(rf"^{_CLAUSE}\W{{1,3}}(?=[A-Z\x02])|^{GONE}\W{{0,3}}|(?: for| of| from)? {GONE}$", "", line)
    line = _CAUSE.sub(r"\1 an earlier change", _OBJECT.sub(r"\1 the issue", line))
    line = re.sub(f"^{GONE}", "A related issue", line).replace(GONE, "a related issue").strip()
    return lead + line if re.search(r"[\w\x02]", line) else ""


def _is_label(match: re.Match[str]) -> bool:
    return match[0][0] == "#" and bool(_NOT_AN_ISSUE.search(match.string[max(0, match.start() - 14) : match.start()]))
