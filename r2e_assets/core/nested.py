"""Looks into parsed JSON or TOML that others wrote, where any level may be missing or of another type."""

from typing import Any


def value_at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table_at(data: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := value_at(data, *keys), dict) else {}
