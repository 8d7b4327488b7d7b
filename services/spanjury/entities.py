"""Looks up what a project has configured."""

from typing import TypeVar

from spanjury.errors import NotFound
from spanjury_infra.control import Control
from spanjury_schemas.entities import Entity

E = TypeVar("E", bound=Entity)


def get_entity(control: Control, kind: type[E], project: str, entity_id: str, noun: str) -> E:
    if entity := control.get(kind, project, entity_id):
        return entity
    raise NotFound(f"There is no {noun} `{entity_id}`.")
