"""Writes the JSON Schemas of the public events: `python -m spanjury_schemas.publish FOLDER`."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from spanjury_schemas.clusters import ClusterChanged
from spanjury_schemas.events import VerdictReached

_EVENTS: dict[str, type[BaseModel]] = {"verdict": VerdictReached, "cluster": ClusterChanged}
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_files() -> dict[str, str]:
    return {
        f"{name}-event.schema.json": json.dumps(_DIALECT | event.model_json_schema(), indent=2) + "\n"
        for name, event in _EVENTS.items()
    }


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text)
