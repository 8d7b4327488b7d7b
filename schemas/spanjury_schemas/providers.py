"""Providers of language models, a project's pointers to them, and what is asked and answered."""

from dataclasses import dataclass
from typing import Any

from spanjury_schemas.entities import Entity, Name, Slug

DEFAULT_MODEL = "default"


class Provider(Entity):
    collection = "providers"

    concurrency: int = 32


class Model(Entity):
    collection = "models"

    provider: Slug
    name: Name
    max_tokens: int = 1024


@dataclass(frozen=True)
class Prompt:
    system: str
    user: str
    schema: dict[str, Any] | None = None
    """The JSON Schema of the reply that is wanted. The prompt's text says so too, as a server may ignore it."""
    temperature: float | None = None
    """None takes the model's setting."""
    sample: int = 0
    """Tells repeated samples of one prompt apart."""


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int | None = None
    """Includes cache reads."""
    output_tokens: int | None = None
    """Includes reasoning."""
    cache_read_tokens: int | None = None
    cost_usd: float | None = None
    """What the provider says that it charged."""
    cut_short: bool = False
