"""Forms from pydantic models. The browser sends their fields to the API as JSON, and the API validates them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    """A JSON Schema type, or `choice` or `choices`."""
    help: str
    value: Any
    required: bool
    options: list[tuple[Any, str]]
    limits: dict[str, Any]


def fields_of(model: type[BaseModel], values: Mapping[str, Any] = {}, without: Collection[str] = ()) -> list[Field]:
    schema = model.model_json_schema()

    def resolved(described: dict[str, Any]) -> dict[str, Any]:
        kinds = [each for each in described.get("anyOf", [described]) if each.get("type") != "null"]
        named: dict[str, Any] = schema.get("$defs", {}).get(kinds[0].get("$ref", "").rpartition("/")[2], kinds[0])
        return named

    def field(name: str, described: dict[str, Any]) -> Field:
        own, nullable = resolved(described), {"type": "null"} in described.get("anyOf", [])
        kind, options = own["type"], [(each, each) for each in resolved(own.get("items", own)).get("enum", [])]
        if kind == "boolean" and nullable:
            options = [(True, "yes"), (False, "no")]
        if options:
            options = [(None, "default")] * nullable + options
            kind = "choices" if kind == "array" else "choice"
        limits = {"min": own.get("minimum", own.get("exclusiveMinimum")), "max": own.get("maximum")}
        value, required = values.get(name, described.get("default")), name in schema.get("required", ())
        return Field(name, kind, described.get("description", ""), value, required, options, limits)

    return [field(name, described) for name, described in schema["properties"].items() if name not in without]
