"""Edits prose by whole sentences, and takes people's names out of it."""

import re
from collections.abc import Callable, Iterator

_BLOCK = re.compile(r"(?ms)^ *```.*?(?:^ *```[^\n]*|\Z)|^[^\n]*")
_STARTS_AN_ITEM = re.compile(r" {0,12}(?:[-*+>]|\d{1,3}\.|#{1,6}) +")
_STANDS_ALONE = re.compile(r" {4}|\t|#|\||>>> |\$ ")
_SENTENCE_END = re.compile(
    r"`[^`]{0,500}`|\([^()]{0,300}\)(?<![.!?]\))|"
    r"\b(?:e\.g|i\.e|vs|etc|cf)\.|([.!?]\)? +(?![a-z]{1,3} ))"
)

_HANDLE = r"(?:@[\w-]{1,39}|[:{]user[:}]`[^`]{1,80}`|\[@?[^\]]{1,60}\](?:\([^)]{1,200}\))?)"
_CAPITAL = r"[A-Z\u00c0-\u00de]"
_PERSON = rf"(?:{_HANDLE}|(?-i:{_CAPITAL}[\w'.-]{{0,30}}(?: (?:(?:van|von|de|da) )?{_CAPITAL}[\w'-]{{0,30}}){{0,3}}))"
_PEOPLE = rf"{_PERSON}(?:(?:, | and | & | of | from | at | ?\()(?:{_PERSON})\)?){{0,5}}"
_DEED = r"(?:reported|discovered|contributed|suggested|spotted|submitted|found|authored|identified|patch(?:es)?|fix)"
_THANKS = r"(?:many )?thanks?(?: you| go)?(?: to)?,?|credits?(?: to|:)|kudos to"
_CREDIT = rf"(?:(?:as |originally |first |and ){{0,2}}{_DEED} by|{_THANKS})"
_IS_A_CREDIT = re.compile(
    rf"(?i)\W{{0,3}}(?:(?:(?:this|it|the)(?: \w+)? (?:was|is|has been) )?{_CREDIT} (?:{_PERSON}|\w+\W*$)|by {_HANDLE})"
    r"|\W{0,3}(?:many )?thanks\b(?! to (?:the|an?|this|its|`))"
)
_CREDIT_AT_THE_END = re.compile(rf"(?i)(?:[,;] | [-\u2013] ){_CREDIT} {_PEOPLE}(?=\.?$)|,? (?:{_DEED} )?by {_HANDLE}")
_SPEAKER = re.compile(r"@[\w-]{1,39}(?= (?:said|says|noted|noticed|pointed|suggested|mentioned|reported|found)\b)")
_ASIDE = re.compile(r" ?\(([^()`]{1,300})\)")
_ONLY_POINTS = re.compile(r"(?i)(?:\w+ ){0,3}a related issue(?:(?:,| and) a related issue)*\.?")
_POINTS_NOWHERE = re.compile(r"(?:[;,] see| from) a related issue(?=\.?$|,)")
_LEFT_OVER = re.compile(r"(?i)(?:see |fixes |in )?(?:a related issue|the issue)|@[\w-]+")


def by_sentence(text: str, edit: Callable[[list[str]], list[str]], keeps_code: Callable[[str], bool]) -> str:
    """Gives each paragraph's sentences to `edit`. A paragraph that it leaves alone keeps its lines."""
    kept = []
    for block, is_code in _paragraphs(text):
        if is_code or not block.strip():
            kept += [block] if keeps_code(block) else []
            continue
        lead = found[0] if (found := _STARTS_AN_ITEM.match(block)) else ""
        sentences = _sentences(" ".join(block[len(lead) :].split()))
        new = edit(sentences)
        if new == sentences:
            kept.append(block)
        elif any(new):
            pairs = zip([sentences[0], *new], new, strict=False)
            kept.append(lead + " ".join(each if above else _as_an_opening(each) for above, each in pairs if each))
    return "\n".join(kept)


def without_credits(sentence: str) -> str:
    if _IS_A_CREDIT.match(sentence) or _ONLY_POINTS.fullmatch(sentence):
        return ""

    def aside(found: re.Match[str]) -> str:
        items = re.split(r"[,;] +", found[1])
        kept = [item for item in items if not _LEFT_OVER.fullmatch(item)]
        credit = next((at for at, item in enumerate(kept) if _IS_A_CREDIT.match(item)), len(kept))
        return found[0] if kept[:credit] == items else f" ({', '.join(kept[:credit])})" if credit else ""

    sentence = _CREDIT_AT_THE_END.sub("", _ASIDE.sub(aside, sentence))
    return _SPEAKER.sub("someone", _POINTS_NOWHERE.sub("", sentence))


def _as_an_opening(sentence: str) -> str:
    """The sentence that it followed on from is gone."""
    return re.sub(r"^(?:However|But|So|Instead|Also|Then|Thus|Therefore|And),? (.)", lambda m: m[1].upper(), sentence)


def _paragraphs(text: str) -> Iterator[tuple[str, bool]]:
    """Yields each paragraph, item of a list, blank line and piece of code, and whether it is code."""
    lines: list[str] = []
    for block in [*_BLOCK.findall(text), ""]:
        is_fenced = block.lstrip().startswith("```")
        is_continued = lines and block.strip() and not is_fenced and not _STARTS_AN_ITEM.match(block)
        if is_continued and not _STANDS_ALONE.match(lines[0]):
            lines.append(block)
            continue
        if lines:
            yield "\n".join(lines), bool(_STANDS_ALONE.match(lines[0])) and not _STARTS_AN_ITEM.match(lines[0])
        lines = [block] if block.strip() and not is_fenced else []
        if not lines:
            yield block, is_fenced


def _sentences(paragraph: str) -> list[str]:
    ends = [found.end() for found in _SENTENCE_END.finditer(paragraph) if found[1]]
    return [paragraph[start:end].strip() for start, end in zip([0, *ends], [*ends, len(paragraph)], strict=True)]
