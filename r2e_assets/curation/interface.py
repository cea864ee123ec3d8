"""The Interface section: the names and signatures that the hidden tests need and the base lacks."""

import re
from collections.abc import Iterator, Mapping

from r2e_assets.languages.syntax import Definition

_MAX_ENTRIES = 30
_WORD = re.compile(r"\w+")


def interface_section(
    before: Mapping[str, Mapping[str, Definition]], after: Mapping[str, Mapping[str, Definition]], new_test_code: str
) -> str:
    """Returns the section. `before` and `after` hold each changed source file's definitions, by qualified name."""
    used = set(_WORD.findall(new_test_code))
    lines = []
    for path, definitions in after.items():
        entries = list(_needed(before.get(path, {}), definitions, used))
        lines += [f"\nIn `{path}`:\n", *entries] if entries else []
    return "\n".join(["## Interface\n\nThe tests rely on these names.", *lines[:_MAX_ENTRIES]]) if lines else ""


def _needed(old: Mapping[str, Definition], new: Mapping[str, Definition], used: set[str]) -> Iterator[str]:
    for qualified, definition in new.items():
        owner, _, name = qualified.rpartition(".")
        called_as = owner.rpartition(".")[2] if name == "__init__" else name
        previous = old.get(qualified)
        if previous:
            added = set(definition.parameters) - set(previous.parameters)
            if not (added & used or (added and called_as in used)):
                continue
        elif called_as not in used:
            continue
        signature = " ".join(definition.signature.split())
        where = f" in `{owner}`" if owner else ""
        about = f": {definition.summary}" if definition.summary and not previous else ""
        yield f"- ``{signature}``{where}{about}" if "`" in signature else f"- `{signature}`{where}{about}"
