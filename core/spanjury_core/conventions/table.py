"""The shape of a convention: which attributes hold each fact."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from spanjury_schemas.words import SpanKind


class Fact(StrEnum):
    SERVICE = auto()
    AGENT = auto()
    ENV = auto()
    RELEASE = auto()
    CONVERSATION_ID = auto()
    USER_ID = auto()
    PROVIDER = auto()
    MODEL = auto()
    RESPONSE_ID = auto()
    INPUT_TOKENS = auto()
    OUTPUT_TOKENS = auto()
    CACHE_READ_TOKENS = auto()
    CACHE_WRITE_TOKENS = auto()
    REASONING_TOKENS = auto()
    TOOL_NAME = auto()
    TOOL_CALL_ID = auto()
    INPUT = auto()
    OUTPUT = auto()
    ERROR_TYPE = auto()
    EXCEPTION_TYPE = auto()
    EXCEPTION_MESSAGE = auto()


@dataclass(frozen=True)
class Convention:
    facts: Mapping[Fact, tuple[str, ...]]
    """The attributes that hold each fact, the best first."""

    kinds: Mapping[str, Mapping[str, SpanKind]] = field(default_factory=dict)
    """For an attribute that says what a span is, the kind that each lower-case value means."""

    content: tuple[str, ...] = ()
    """Attributes that hold users' text, besides the input and the output."""

    namespaces: tuple[str, ...] = ()
    """Prefixes that the convention owns. Attributes outside them are the user's metadata."""

    metadata: tuple[str, ...] = ()
    """Prefixes that mark the user's metadata on any span."""
