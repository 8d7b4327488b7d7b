"""The shape of a convention: which attributes hold each fact."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from spanjury_schemas.words import SpanKind


class Fact(StrEnum):
    SERVICE = auto()
    AGENT = auto()
    WORKFLOW = auto()
    """Names the agent when nothing better does."""
    TENANT = auto()
    ENV = auto()
    RELEASE = auto()
    CONVERSATION_ID = auto()
    TURN = auto()
    USER_ID = auto()
    DEVICE_ID = auto()
    PURPOSE = auto()
    APP_ROOT = auto()
    """`true` on the top span of an exporter that leaves out the spans above it."""
    HANDOFF_FROM = auto()
    HANDOFF_TO = auto()
    SKILL_VERSION = auto()

    PROVIDER = auto()
    MODEL = auto()
    REQUEST_MODEL = auto()
    RESPONSE_ID = auto()
    TEMPERATURE = auto()
    TOP_P = auto()
    TOP_K = auto()
    FREQUENCY_PENALTY = auto()
    PRESENCE_PENALTY = auto()
    MAX_TOKENS = auto()
    SEED = auto()
    FIRST_TOKEN_S = auto()
    FIRST_TOKEN_MS = auto()
    FIRST_TOKEN_AT = auto()

    INPUT_TOKENS = auto()
    OUTPUT_TOKENS = auto()
    PLAIN_INPUT_TOKENS = auto()
    """Input without the cached tokens."""
    PLAIN_OUTPUT_TOKENS = auto()
    """Output without the reasoning tokens."""
    TOTAL_TOKENS = auto()
    CACHE_READ_TOKENS = auto()
    CACHE_WRITE_TOKENS = auto()
    REASONING_TOKENS = auto()
    SENT_COST = auto()

    TOOL_NAME = auto()
    STEP_NAME = auto()
    """Names a span of any kind better than the span's name does."""
    TOOL_CALL_ID = auto()
    FORCED_TOOL = auto()

    INPUT = auto()
    OUTPUT = auto()
    TOOL_CALLS = auto()
    INSTRUCTIONS = auto()
    PROMPT_NAME = auto()
    PROMPT_VERSION = auto()
    PROMPT_TEMPLATE = auto()

    OUTCOME = auto()
    """`error` on a span that failed, whatever its status."""
    ERROR_TYPE = auto()
    ERROR_NOTE = auto()
    EXCEPTION_TYPE = auto()
    EXCEPTION_MESSAGE = auto()


@dataclass(frozen=True)
class Convention:
    facts: Mapping[Fact, tuple[str, ...]] = field(default_factory=dict)
    """The attributes that hold each fact, the best first. `name:a.b` is a path into an attribute's JSON."""

    kinds: Mapping[str, Mapping[str, SpanKind]] = field(default_factory=dict)
    """For an attribute that says what a span is, the kind that each lower-case value means."""

    markers: Mapping[str, SpanKind] = field(default_factory=dict)
    """Attributes whose presence gives the kind of a span that declares none."""

    names: Mapping[str, SpanKind] = field(default_factory=dict)
    """Patterns for the names of spans that are not what they declare."""

    name_markers: Mapping[str, SpanKind] = field(default_factory=dict)
    """Patterns for the names of spans that declare nothing, as when a step raised before it was described."""

    flat_input: str | None = None
    flat_output: str | None = None
    """The prefix of messages that are spread over attributes: `prefix.0.role` and so on."""

    tool_definitions: tuple[str, ...] = ()
    """Patterns for the attributes that describe the tools on offer."""

    first_token_events: tuple[str, ...] = ()

    content: tuple[str, ...] = ()
    """Patterns for the attributes that hold users' text, besides those named above."""

    namespaces: tuple[str, ...] = ()
    """Prefixes that the convention owns. Attributes outside them are the user's metadata."""

    metadata: tuple[str, ...] = ()
    """Prefixes that mark the user's metadata on any span."""


def kinds_by_name(**others: SpanKind) -> dict[str, SpanKind]:
    """For conventions that use our own words, and some others."""
    return {kind.lower(): kind for kind in SpanKind} | others


def sampling(*templates: str) -> dict[Fact, tuple[str, ...]]:
    return {fact: tuple(template.format(fact) for template in templates) for fact in SAMPLING}


SAMPLING = (
    Fact.TEMPERATURE,
    Fact.TOP_P,
    Fact.TOP_K,
    Fact.FREQUENCY_PENALTY,
    Fact.PRESENCE_PENALTY,
    Fact.MAX_TOKENS,
    Fact.SEED,
)
