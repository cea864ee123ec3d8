"""Guesses a repository's licence from its text."""

import re

from r2e_assets.git.mirror import Tree

_LICENSES = {
    "Apache-2.0": r"Apache License,?\s+Version 2\.0",
    "AGPL": r"\A\W*GNU AFFERO GENERAL",
    "LGPL": r"\A\W*GNU (LESSER|LIBRARY) GENERAL",
    "GPL": r"\A\W*GNU GENERAL PUBLIC",
    "MPL-2.0": r"Mozilla Public License,? (Version|v\.) 2\.0",
    "MIT": r"Permission is hereby granted, free of charge",
    "BSD-3-Clause": r"(?s)Redistribution and use in source.*endorse or promote",
    "BSD-2-Clause": r"Redistribution and use in source",
    "ISC": r"Permission to use, copy, modify, and(/or)? distribute",
}


def license_of(tree: Tree) -> str:
    """Returns the licence that the repository's top-level licence files look like."""
    names = [path for path in tree.paths if re.fullmatch(r"(?i)(un)?(licen[cs]e|copying)[^/]*", path)]
    texts = [" ".join(text[:20_000].split()) for text in tree.texts(names).values()]
    found = {next((name for name, mark in _LICENSES.items() if re.search(mark, text)), "other") for text in texts}
    return ", ".join(sorted(found)) or "unknown"
