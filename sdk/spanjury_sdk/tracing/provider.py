"""The tracer provider for a program that has none."""

import os
from secrets import randbelow

from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator

# Instrumentors write several for each message, and the usual 128 would lose the start of a long conversation.
_ATTRIBUTES = 10_000


class _SystemIds(IdGenerator):
    """The usual ones come from `random`, so a program that seeds it would repeat its ids and lose its own sequence."""

    def generate_span_id(self) -> int:
        return 1 + randbelow(2**64 - 1)

    def generate_trace_id(self) -> int:
        return 1 + randbelow(2**128 - 1)


def new_provider() -> TracerProvider:
    is_limited = os.getenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT") or os.getenv("OTEL_ATTRIBUTE_COUNT_LIMIT")
    limits = SpanLimits(max_span_attributes=None if is_limited else _ATTRIBUTES)
    return TracerProvider(span_limits=limits, id_generator=_SystemIds())
