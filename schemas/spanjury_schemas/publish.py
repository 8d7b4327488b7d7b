"""Prints the JSON Schema of the public verdict event: `python -m spanjury_schemas.publish`."""

import json

from spanjury_schemas.events import VerdictReached


def verdict_event_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **VerdictReached.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    print(verdict_event_schema(), end="")
