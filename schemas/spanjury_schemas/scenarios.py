"""Scenarios, and the endpoints that they are played against."""

from spanjury_schemas.entities import Entity

SCENARIO_ENTITIES: tuple[type[Entity], ...] = ()
