"""The Interface section: the names and signatures that the hidden tests need and the base lacks."""

import re
from collections.abc import Mapping

from r2e_assets.curation.graded_code import GradedCode
from r2e_assets.curation.sections import as_code
from r2e_assets.languages.syntax import Definition

_MAX_ENTRIES = 30
_SELF = {"self", "cls", "&self", "&mut self"}
type Definitions = Mapping[str, Mapping[str, Definition]]  # by file, and then by qualified name


def interface_section(before: Definitions, after: Definitions, tests: GradedCode) -> str:
    """Returns the section. `before` and `after` hold the definitions of the changed source files."""
    known = {qualified.rpartition(".")[2] for definitions in before.values() for qualified in definitions}
    lines = []
    for path, definitions in after.items():
        old = before.get(path, {})
        entries = [
            _entry(qualified, definition, qualified not in old)
            for qualified, definition in definitions.items()
            if _is_used(qualified, definition, old, known, tests)
        ]
        lines += [f"\nIn `{path}`:\n", *entries] if entries else []
    return "\n".join(["## Interface\n\nThe tests rely on these names.", *lines[:_MAX_ENTRIES]]) if lines else ""


def _is_used(
    qualified: str, definition: Definition, old: Mapping[str, Definition], known: set[str], tests: GradedCode
) -> bool:
    """A new member with a name that the base has too, such as `value`, counts only if the tests name its owner."""
    owners, _, name = qualified.rpartition(".")
    owner = owners.rpartition(".")[2]
    is_called = owner in tests.names if name in ("__init__", "constructor") else name in tests.names
    if previous := old.get(qualified):
        added = set(definition.parameters) - set(previous.parameters)
        is_required = any(not re.search(rf"\b{re.escape(each)}\b[^,]*[=?]", definition.signature) for each in added)
        is_passed = tests.most_arguments(owner if name == "__init__" else name) > len(set(previous.parameters) - _SELF)
        is_in_reach = is_called or not re.match(r"_(?!_)", name)
        return bool(added & tests.members and is_in_reach) or (bool(added) and is_called and (is_required or is_passed))
    if not owner or name in ("__init__", "constructor"):
        return is_called
    return name in tests.members | tests.mocked and (owner in tests.names or not (name in known or owner[0] == "_"))


def _entry(qualified: str, definition: Definition, is_new: bool) -> str:
    owner = qualified.rpartition(".")[0]
    where = f" in `{owner}`" if owner else ""
    about = f": {definition.summary}" if definition.summary and is_new else ""
    return f"- {as_code(' '.join(definition.signature.split()))}{where}{about}"
