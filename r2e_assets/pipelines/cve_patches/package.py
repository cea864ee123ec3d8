"""The name that OSV knows a repository by."""

import re

from r2e_assets.clients.git import Tree

_TOML_NAME = r"(?m)^\[(?:project|tool\.poetry|package)\]\s*\n(?:[^\[\n].*\n|\n)*?name\s*=\s*[\"']([^\"']+)"
_MANIFESTS = {
    "pyproject.toml": ("PyPI", _TOML_NAME),
    "setup.cfg": ("PyPI", r"(?m)^name\s*=\s*(\S+)"),
    "setup.py": ("PyPI", r"\bname\s*=\s*[\"']([^\"']+)"),
    "go.mod": ("Go", r"(?m)^module\s+(\S+)"),
    "Cargo.toml": ("crates.io", _TOML_NAME),
    "package.json": ("npm", r"\"name\"\s*:\s*\"([^\"]+)"),
}


def package_of(tree: Tree, repository: str) -> tuple[str, str]:
    """The ecosystem and the name."""
    for path, text in tree.texts(_MANIFESTS).items():
        ecosystem, pattern = _MANIFESTS[path]
        if found := re.search(pattern, text):
            return ecosystem, found[1]
    return "PyPI", repository.partition("/")[2]


def spelled(ecosystem: str) -> str:
    """OSV minds the case."""
    return next((known for known, _ in _MANIFESTS.values() if known.lower() == ecosystem.lower()), ecosystem)
