"""Scores from people, and the queues in which they are asked for."""

from spanjury_schemas.entities import Entity

REVIEW_ENTITIES: tuple[type[Entity], ...] = ()
