"""Shell scripts, Dockerfiles and pages are templates, in the `templates` folder of the package that uses them."""

import json
import shlex
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def render(package: str | None, name: str, /, **values: Any) -> str:
    return _environment(package or "").get_template(name).render(values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html"]),
        auto_reload=False,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["sh"] = lambda value: shlex.quote(str(value))
    environment.filters["docker"] = lambda value: json.dumps(value, ensure_ascii=False).replace("$", "\\$")
    return environment
