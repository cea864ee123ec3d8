"""OSV records of our own making."""

import json

DETAILS = "Adding two numbers gives their difference, so an attacker can make any balance negative at will."


def record(id="TEST-2025-1", package="calc", commits=(), **fields):
    return {
        "id": id,
        "summary": "Sums can be made negative",
        "details": DETAILS,
        "affected": [{"package": {"ecosystem": "PyPI", "name": package}}],
        "references": [{"type": "WEB", "url": f"https://example.com/o/r/commit/{commit}"} for commit in commits],
        **fields,
    }


def saved(folder, *records):
    """The options that read them."""
    folder.mkdir(exist_ok=True)
    for each in records:
        (folder / f"{each['id']}.json").write_text(json.dumps(each))
    return {"osv_path": str(folder)}
