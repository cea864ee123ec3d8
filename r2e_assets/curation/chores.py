"""Changes that nobody could be asked to make from a description: reverts, releases, branch syncs and bumps."""

import re

_PREFIX = r"^\W{0,3}(?:\w{2,12}(?:\([^)]{0,40}\))?!?: )?"
_VERSION = r"`?v?\d+\.\d[\w.+-]{0,20}`?"
_BRANCH = (
    r"['`\"]?(?:\w{1,20}/)?"
    r"(?:main|master|stable|dev(?:elop)?|next|trunk|upstream|(?:release[-/]?)?v?\d+\.[\dx.]{1,8})['`\"]?"
)
_END = r"\W{0,3}(?:\([^)]{0,40}\))?\W{0,3}$"
_RELEASE_WORD = r"(?:prepare|prep|start|begin|cut|bump|update|set|for|the|to|release|version|development|of)"
_PATTERNS = {
    "revert": (
        r"^\W{0,3}(?:revert(?:\([^)]{0,40}\))?!?:"
        r"|(?:revert|reapply)\w{0,3} +(?:[\"'“`]|(?:commit |pr )?(?:#\d|[0-9a-f]{7,40}\b)))"
    ),
    "release": (
        rf"{_PREFIX}(?:(?:{_RELEASE_WORD} ){{0,6}}{_VERSION}(?: release| prep\w{{0,7}})?"
        rf"|(?:bump|prepare(?: for)?|new) (?:the )?(?:version|release)|version bump|release){_END}"
    ),
    "branch_sync": (
        rf"{_PREFIX}(?:merge (?:remote-tracking )?branch\b|(?:(?:merge|sync)(?: with| from| back| in)? )?"
        rf"{_BRANCH}(?: branch)?(?: (?:back )?(?:in ?to|to|with|->) {_BRANCH}(?: branch)?)?{_END})"
    ),
    "dependency_bump": (
        rf"{_PREFIX}(?:bump \S{{1,100}} from \S{{1,50}} to |bump the \S{{1,60}} group|update dependency )"
        r"|pre-commit autoupdate"
    ),
}
_CHORES = {reason: re.compile(pattern, re.IGNORECASE) for reason, pattern in _PATTERNS.items()}


def chore(title: str, body: str = "") -> str | None:
    if title.lower().startswith("revert") and "This reverts commit" in body:
        return "revert"
    return next((reason for reason, pattern in _CHORES.items() if pattern.search(title[:300])), None)
