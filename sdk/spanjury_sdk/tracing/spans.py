"""An open span, and what can be said about it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode

from spanjury_sdk.tracing import labels, parents
from spanjury_sdk.tracing.safety import contained
from spanjury_sdk.tracing.settings import State
from spanjury_sdk.tracing.values import TEXT_LIMIT, json_of, text_of

UNSET: Any = object()
HANDOFF_FROM = "spanjury.handoff.from"

_KEY = context.create_key("spanjury span")


@dataclass(frozen=True)
class Kind:
    """How one kind of span is written."""

    operation: str | None = None
    """Its name in the GenAI conventions."""
    word: str | None = None
    """Ours, where they have none."""
    name_key: str | None = None
    input_key: str = "spanjury.input"
    output_key: str = "spanjury.output"
    speaks: bool = False
    """Its texts are a user's and an assistant's messages."""
    is_tool: bool = False
    keeps_result: bool = True
    remote: bool = False


@dataclass(frozen=True)
class Plan:
    """A span that has not started."""

    kind: Kind
    name: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    input: Any = UNSET


class Span:
    """What `with` gives. `otel` is the OpenTelemetry span."""

    def __init__(self, otel: trace.Span, kind: Kind, outside: context.Context) -> None:
        self.otel, self.kind, self._has_output = otel, kind, False
        self.context = context.set_value(_KEY, self, trace.set_span_in_context(otel, outside))

    @property
    def trace_id(self) -> str | None:
        ids = self.otel.get_span_context()
        return trace.format_trace_id(ids.trace_id) if ids.is_valid else None

    @property
    def span_id(self) -> str | None:
        ids = self.otel.get_span_context()
        return trace.format_span_id(ids.span_id) if ids.is_valid else None

    @property
    def captures(self) -> bool:
        return State.settings.capture_content and self.otel.is_recording()

    @contained
    def set_io(self, input: Any = UNSET, output: Any = UNSET) -> None:  # noqa: A002
        """An output that is set here stands in place of a decorated function's result."""
        self._has_output |= output is not UNSET
        if self.captures:
            if input is not UNSET:
                self._write(input, self.kind.input_key, "input", {"role": "user"})
            if output is not UNSET:
                self._write(output, self.kind.output_key, "output", {"role": "assistant", "finish_reason": "stop"})

    def set_usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        *,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
    ) -> None:
        """Input includes the cached tokens, and output the reasoning. `model` is the one that answered."""
        self._set(
            {
                "gen_ai.usage.input_tokens": input_tokens,
                "gen_ai.usage.output_tokens": output_tokens,
                "gen_ai.usage.cache_read.input_tokens": cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": cache_write_tokens,
                "gen_ai.usage.reasoning.output_tokens": reasoning_tokens,
                "spanjury.cost_usd": cost_usd,
                "gen_ai.response.model": model,
            }
        )

    def set_reference(self, answer: Any) -> None:
        """The right answer, for judges to compare with."""
        if self.captures:
            self._set({"spanjury.reference": answer})

    def handoff_from(self, agent: str) -> None:
        self._set({HANDOFF_FROM: agent})

    def returned(self, result: Any) -> None:
        if not self._has_output and self.kind.keeps_result and (result is not None or self.kind.is_tool):
            self.set_io(output=result)

    def end(self, error: BaseException | None = None) -> None:
        if error is not None and self.otel.is_recording():
            self._record(error)
        self._end()

    @contained
    def _end(self) -> None:
        self.otel.end()

    @contained
    def _record(self, error: BaseException) -> None:
        if isinstance(error, SystemExit) and not error.code:
            return
        # With the type alone, the server tells a cancelled task or a closed stream from a failure.
        self.otel.set_attribute("error.type", type(error).__qualname__)
        if isinstance(error, Exception):
            self.otel.set_status(StatusCode.ERROR, message := text_of(str(error)))
            self.otel.record_exception(error, {"exception.message": message})

    @contained
    def _set(self, values: Mapping[str, Any]) -> None:
        if self.otel.is_recording():
            self.otel.set_attributes(labels.attributes_of(values))

    def _write(self, value: Any, key: str, side: str, message: dict[str, str]) -> None:
        if self.kind.speaks and isinstance(value, str):
            key, value = f"gen_ai.{side}.messages", [message | {"parts": [{"type": "text", "content": value}]}]
        elif self.kind.speaks and _are_genai_messages(value):
            key = f"gen_ai.{side}.messages"
        # A tool's text that reads as JSON is quoted, so that a replay serves a text again.
        quoted = self.kind.is_tool and side == "output" and isinstance(value, str) and _is_json(value)
        text = json_of(value) if quoted else text_of(value)
        self.otel.set_attribute(key, text)
        # An attribute cannot be removed, and the server reads ours first.
        if self.kind.speaks and f"spanjury.{side}" in (getattr(self.otel, "attributes", None) or ()):
            self.otel.set_attribute(f"spanjury.{side}", text)


def _are_genai_messages(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) and "parts" in each for each in value)


def _is_json(text: str) -> bool:
    try:
        json.loads(text[:TEXT_LIMIT])
    except (ValueError, RecursionError):
        return False
    return True


def start(plan: Plan) -> Span:
    outside = labels.added(plan.labels)
    span = Span(_start(plan, outside) or trace.INVALID_SPAN, plan.kind, outside)
    if plan.input is not UNSET:
        span.set_io(plan.input)
    return span


@contained
def _start(plan: Plan, outside: context.Context) -> trace.Span:
    kind, name = plan.kind, text_of(str(plan.name)) if plan.name else None
    attributes = {**labels.current(outside), **labels.attributes_of(plan.attributes)}
    attributes |= {"gen_ai.operation.name": kind.operation} if kind.operation else {"spanjury.kind": kind.word}
    if name and kind.name_key:
        attributes[kind.name_key] = name
    title = " ".join(filter(None, [kind.operation, name])) or str(kind.word)
    role = SpanKind.CLIENT if kind.remote else SpanKind.INTERNAL
    return State.tracer.start_span(title, parents.adopted(outside), role, attributes)


def current() -> Span:
    """The nearest span of this SDK, or else whichever span is open."""
    span = context.get_value(_KEY)
    return span if isinstance(span, Span) else Span(trace.get_current_span(), Kind(), context.get_current())


def trace_id() -> str | None:
    """The current trace's, to give feedback on later."""
    return Span(trace.get_current_span(), Kind(), context.get_current()).trace_id


def set_io(input: Any = UNSET, output: Any = UNSET) -> None:  # noqa: A002
    current().set_io(input, output)


def set_usage(
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    *,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    cost_usd: float | None = None,
    model: str | None = None,
) -> None:
    current().set_usage(
        input_tokens,
        output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
        reasoning_tokens=reasoning_tokens,
        cost_usd=cost_usd,
        model=model,
    )


def set_reference(answer: Any) -> None:
    current().set_reference(answer)


def handoff_from(agent: str) -> None:
    current().handoff_from(agent)
