"""SQL text with its bound values."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

_numbers = count()


@dataclass(frozen=True)
class Sql:
    text: str
    parameters: dict[str, Any] = field(default_factory=dict)

    def __and__(self, other: "Sql") -> "Sql":
        return sql("{} AND {}", self, other)


def sql(template: str, *values: Any) -> Sql:
    """SQL with a `{}` for each value. A value may itself be SQL."""
    parts: list[str] = []
    parameters: dict[str, Any] = {}
    for value in values:
        if isinstance(value, Sql):
            parts.append(value.text)
            parameters |= value.parameters
        else:
            name = f"p{next(_numbers)}"
            parts.append(f"%({name})s")
            parameters[name] = value
    return Sql(template.format(*parts), parameters)
