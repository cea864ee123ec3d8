"""A reproduction for `cargo test`."""

import posixpath
import re

from r2e_assets.languages.reproducing import NAME, Reproducing

_FAILURE = re.compile(r"(?m)^thread '(?![^']*_0[a-z]{14}_).*panicked at .*((?:\n(?!note: ).+)+)|^(error\[E\d+\]: .*)")

REPRODUCING = Reproducing(
    path=lambda path: posixpath.join(posixpath.dirname(path), f"{NAME}.rs"),
    test_name=f"{NAME}_{{number}}",
    failures=lambda log: ["".join(found) for found in _FAILURE.findall(log)],
    sets_up=r"use |extern crate |#!\[",
)
