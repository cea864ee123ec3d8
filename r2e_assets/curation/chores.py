"""Changes that nobody could be asked to make from a description: reverts, releases, branch syncs and bumps."""

import re

from r2e_assets.languages import is_code, is_test
from verifier.patch import FileChange, Patch
from verifier.paths import is_docs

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
        rf"|{_PREFIX}(?:update|upgrade|bump|pin) (?:\S{{1,100}} )?"
        r"(?:action|digest|hook|docker tag|requirement)s? (?:to|from) (?:v?\d|[0-9a-f]{7})"
        r"|pre-commit autoupdate|lock ?file maintenance"
    ),
}
_CHORES = {reason: re.compile(pattern, re.IGNORECASE) for reason, pattern in _PATTERNS.items()}
_UPKEEP = re.compile(
    r"(?i)^\.(github|gitlab|circleci|buildkite|devcontainer|azure-pipelines|ci|woodpecker)/"
    r"|(^|/)(\.?(travis|gitlab-ci|appveyor|cirrus|drone|codecov|readthedocs|pre-commit-config|azure-pipelines)\.ya?ml"
    r"|jenkinsfile|renovate\.json5?|codeowners|\.(gitignore|gitattributes|editorconfig|mailmap|git-blame-ignore-revs))$"
)
_BESIDE_UPKEEP = re.compile(r"(^|/)(tox\.(ini|toml)|noxfile\.py)$")
_LOCK = re.compile(r"(?i)(\.lock|-lock\.(json|yaml)|(^|/)go\.sum)$")
_PIN = re.compile(rb"(?i)\b(?:[0-9a-f]{20,}|v?\d+(?:\.[\w*+-]+)+|v\d+|(?<=[=<>^~@])\d+)\b")


def chore_by_diff(patch: Patch) -> str | None:
    """Knows a change to CI's settings alone, and one that only gives settings other versions or hashes."""
    files = {file.path.decode(): file for file in patch.files}
    paths = [path for path in files if not is_docs(path) or _UPKEEP.search(path)]
    if any(map(_UPKEEP.search, paths)) and all(_UPKEEP.search(each) or _BESIDE_UPKEEP.search(each) for each in paths):
        return "ci_only_diff"
    rest = [path for path in paths if not is_test(path)]
    is_a_bump = all(_LOCK.search(path) or _UPKEEP.search(path) or _only_moves_pins(path, files[path]) for path in rest)
    return "dependency_bump" if rest and is_a_bump else None


def _only_moves_pins(path: str, file: FileChange) -> bool:
    if is_code(path) and not path.endswith("setup.py"):
        return False
    old, new = (
        [_PIN.sub(b"0", line[1:]).strip() for line in file.changed if line[:1] == sign] for sign in (b"-", b"+")
    )
    return bool(old) and sorted(old) == sorted(new)


def chore(title: str, body: str = "") -> str | None:
    if title.lower().startswith("revert") and "This reverts commit" in body:
        return "revert"
    return next((reason for reason, pattern in _CHORES.items() if pattern.search(title[:300])), None)
