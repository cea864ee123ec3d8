"""Takes out of an advisory what points at its fix: remedies, links, ids, fixed versions and credits."""

import re
from collections import Counter
from collections.abc import Collection

from r2e_assets.curation.leaks import MAX_BODY_CHARS

_HEADING = re.compile(r" {0,3}(?:(#{1,6}) +(.*)|\*\*([^*]{1,60})\*\*:?\s*$|([A-Z][\w ]{2,30}):\s*$)")
_REMEDY = (
    r"(?:fix(?:es)?|patch(?:es)?|work-? ?arounds?|mitigations?|remediations?|solutions?|resolution|recommendations?)"
)
_SECTION = re.compile(rf"(?i)\b(?:{_REMEDY}|references?|credits?|acknowledge?ments?|timeline|more information)\b")
_LABELLED = re.compile(rf"(?i)[-* ]{{0,5}}(?:\w{{1,12}} )?{_REMEDY}(?: \w{{1,12}})?\**:")
_TELLS = re.compile(
    r"(?i)\b(?:(?:fixed|patched|resolved|addressed|remediated|mitigated|corrected) (?:in|by|with|as of|since|on)"
    r"|(?:been|is|was) (?:fixed|patched)|upgrad(?:e|ing)|update to|work-? ?arounds?"
    r"|(?:the|a|this|suggested|proposed|recommended) (?:fix|patch)|to (?:fix|mitigate)|we recommend"
    r"|introduced (?:in|by)|this release fixes"
    r"|(?:discovered|reported|found) by|thanks|see the (?:security )?advisory)\b"
)
_LINK = re.compile(r"!?\[([^\[\]]{0,300})\]\([^()\s]{0,1000}(?:\([^()\s]{0,100}\)[^()\s]{0,100})?\)")
_URL = re.compile(r"(`[^`]{1,500}`)|<?https?://[^\s<>`]{0,1000}[^\s<>`.,;:)]>?")
_BOUND = r"(?:(?:in )?(?:versions? )?(?:before|prior to|below|earlier than|up to|until|<=?) ?(?:versions? )?)?"


def without_remedy(text: str, ids: Collection[str], fixed_versions: Collection[str], found: Counter[str]) -> str:
    """Returns what is left, and counts the rest in `found`. Code keeps its URLs, which may be the attack."""
    words = sorted(filter(None, [*ids, *fixed_versions]), key=len, reverse=True)
    secret = re.compile(rf"(?i) ?{_BOUND}(?<![\w.])v?(?:{'|'.join(map(re.escape, words)) or '(?!)'})(?!\w|\.\d),?")
    kept, dropping = [], 0  # the level of the section that is being dropped
    text = re.sub(r"\r\n?", "\n", text[:MAX_BODY_CHARS])
    for block in re.findall(r"(?ms)^ *```.*?(?:^ *```[^\n]*|\Z)|^[^\n]*", text):
        if heading := _HEADING.match(block):
            level = len(heading[1] or "#######")
            if not 0 < dropping < level:
                dropping = level if _SECTION.search(heading[heading.lastindex or 0]) else 0
                found["remedy"] += bool(dropping)
        elif not dropping and _LABELLED.match(block):
            dropping = 7
            found["remedy"] += 1
        if not dropping:
            block, count = secret.subn("", block)
            found["advisory"] += count
            kept.append(block)
    # Prose may be wrapped, so a paragraph is judged as a whole.
    parts = re.split(r"(?ms)(^ *```.*?(?:^ *```[^\n]*|\Z)|\n\n+|\n(?= *[-*#] ?)|(?<=\n)(?= *```))", "\n".join(kept))
    return "".join(part if at % 2 else _prose(part, found) for at, part in enumerate(parts)).strip()


def _prose(paragraph: str, found: Counter[str]) -> str:
    paragraph, links = _LINK.subn(r"\1", paragraph)
    found["link"] += links + sum(not url[1] for url in _URL.finditer(paragraph))
    paragraph = _URL.sub(lambda url: url[1] or "", paragraph)
    sentences = re.findall(r"(?s).+?(?:[.!?]\s+|\Z|(?<=\n)(?=[A-Z]))", paragraph)
    kept = [each for each in sentences if not _TELLS.search(" ".join(each.split()))]
    found["remedy"] += len(sentences) - len(kept)
    return "".join(kept)
