"""`r2e query`."""

import csv
import json
import math
import sys
from argparse import ArgumentParser, Namespace
from decimal import Decimal
from typing import Any


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sql", metavar="SQL", help="SHOW TABLES lists the views")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a list of row objects")
    form.add_argument("--csv", action="store_true", help="print CSV, safe to open in a spreadsheet")


def run(args: Namespace) -> int:
    from r2e_assets.storage import open_home
    from r2e_assets.warehouse import views

    home = open_home()
    views.refresh_database(home)
    with views.connect(home) as warehouse:
        rows = warehouse.query(args.sql)
    for problem in warehouse.failures.values():
        print(f"warning: {problem}", file=sys.stderr)
    if args.json:
        print(json.dumps([{name: _plain(value) for name, value in row.items()} for row in rows], indent=1, default=str))
    elif args.csv:
        csv.writer(sys.stdout).writerows([*map(list, rows[:1]), *(map(_cell, row.values()) for row in rows)])
    else:
        print(_table(rows))
    return 0


def _plain(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _cell(value: Any) -> Any:
    """A spreadsheet would run a title such as =cmd() as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _table(rows: list[dict[str, Any]]) -> str:
    def show(value: Any) -> str:
        text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
        # A repository's text must not steer the terminal.
        return (
            text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
        )

    lines = [*map(list, rows[:1]), *([show(value) for value in row.values()] for row in rows)]
    widths = [min(80, max(map(len, column))) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines) or "(no rows)"
