"""The parts of the OSV schema that we use, and the joining of records that are about one flaw."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

SEVERITIES = ("unknown", "low", "medium", "high", "critical")


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """YAML is read as text, so that version 1.10 stays itself. Its nulls then come as words."""
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value not in (None, "", "null", "~")}


class _Severity(_Part):
    score: str = ""


class _Range(_Part):
    type: str = ""
    events: list[dict[str, str]] = []


class _Package(_Part):
    name: str = ""
    ecosystem: str = ""


class _Affected(_Part):
    package: _Package = _Package()
    ranges: list[_Range] = []
    severity: list[_Severity] = []


class _Reference(_Part):
    type: str = ""
    url: str = ""


class _Extras(_Part):
    severity: Any = ""
    cwe_ids: list[str] = []


class Vulnerability(_Part):
    id: str
    aliases: list[str] = []
    summary: str = ""
    details: str = ""
    published: str = ""
    withdrawn: str = ""
    severity: list[_Severity] = []
    affected: list[_Affected] = []
    references: list[_Reference] = []
    database_specific: _Extras = _Extras()

    @property
    def ids(self) -> set[str]:
        return {self.id, *self.aliases}

    def events(self, kind: str, in_git: bool) -> Iterator[str]:
        """Yields the commits, or else the versions, at which the flaw was `introduced` or `fixed`."""
        ranges = (each for part in self.affected for each in part.ranges if (each.type.upper() == "GIT") == in_git)
        return (event[kind] for each in ranges for event in each.events if event.get(kind, "0") != "0")

    def rating(self) -> str:
        """Returns the highest rating that a CVSS vector or the database's own word gives."""
        import cvss

        words = [str(self.database_specific.severity).lower().replace("moderate", "medium")]
        for each in (*self.severity, *(each for part in self.affected for each in part.severity)):
            reader = {"CVSS:3": cvss.CVSS3, "CVSS:4": cvss.CVSS4}.get(each.score[:6], cvss.CVSS2)
            with suppress(cvss.CVSSError):
                words.append(reader(each.score).severities()[0].lower())
        return max((word for word in words if word in SEVERITIES), key=SEVERITIES.index, default="unknown")


def by_flaw(records: Iterable[Vulnerability]) -> list[list[Vulnerability]]:
    """Aliases join records, also by way of a third. A withdrawn record joins none: it is often a duplicate."""
    groups: list[list[Vulnerability]] = []
    for record in sorted(records, key=lambda each: each.id):
        joined = [
            group
            for group in groups
            if bool(record.withdrawn) == bool(group[0].withdrawn) and any(record.ids & each.ids for each in group)
        ]
        groups = [group for group in groups if group not in joined]
        groups.append([*(each for group in joined for each in group), record])
    return groups
