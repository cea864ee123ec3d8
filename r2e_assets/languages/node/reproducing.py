"""A reproduction for jest and its kin."""

import re

from r2e_assets.languages.reproducing import NAME, Reproducing

# An error that was thrown, or a result. The canary's own failures are passed over.
_FAILURE = re.compile(
    r"(?m)^[ \t]*(\w*Error\b(?!: this test must fail|: should be).*|Received\b.*"
    r"|actual: (?! *0$) *(?:\|-\n)?.*)"
)

REPRODUCING = Reproducing(
    path=lambda path: re.sub(r"[^/.]+(?=[^/]*$)", NAME, path, count=1),
    test_name=f"{NAME} {{number}}",
    failures=lambda log: [found.replace("|-\n", "") for found in _FAILURE.findall(log)],
    sets_up=r"""["']use strict|(before|after)(Each|All)?\(|(jest|vi|chai)\.|\w+\.end\(\)|(require\(|import )["']""",
)
