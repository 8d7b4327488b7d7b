"""GenAI log records, made to travel with spans.

The records about one span become the events of an attachment: a child of that span that is marked as no
span. So they are stored, replayed and revised as spans are, whichever of the two comes first.
"""

from collections import defaultdict
from typing import Any

from google.protobuf.message import DecodeError
from xxhash import xxh3_64_digest

from spanjury_core.otlp.messages import ATTACHED_FLAG, DEEP, OPAQUE_PAIRS, SHALLOW
from spanjury_core.otlp.requests import NOT_OTLP, InvalidRequest

_GENAI = b"gen_ai."
_NAME_KEY = b"\n\nevent.name\x12"


def as_attachments(body: bytes) -> bytes:
    """A request of attachments, from a request of logs. Other records, and those of no span, are left out."""
    request = OPAQUE_PAIRS["Request"]()
    try:
        for resource in OPAQUE_PAIRS["Logs"].FromString(body).resource_logs:
            scopes = request.resource_spans.add(resource=resource.resource).scope_spans
            for scope in resource.scope_logs:
                _attach(scope.log_records, scopes.add(scope=scope.scope).spans)
    except DecodeError as error:
        raise InvalidRequest(NOT_OTLP) from error
    return bytes(request.SerializeToString())


def _attach(records: Any, spans: Any) -> None:
    grouped: dict[tuple[bytes, bytes], list[tuple[int, bytes, Any]]] = defaultdict(list)
    for record in records:
        if (name := record.event_name or _older_name(record)).startswith(_GENAI):
            grouped[record.trace_id, record.span_id].append((record.time or record.observed_time, name, record))
    for (trace_id, span_id), about in grouped.items():
        if not any(span_id):
            continue
        times = [time for time, _, _ in about]
        attachment = spans.add(
            trace_id=trace_id, parent_span_id=span_id, flags=ATTACHED_FLAG, start=min(times), end=max(times)
        )
        add_event = attachment.events.add
        for time, name, record in about:
            add_event(time=time, name=name, attributes=record.attributes[:] + _fields(record.body))
        attachment.span_id = xxh3_64_digest(attachment.SerializeToString())


def _older_name(record: Any) -> bytes:
    named = (pair for pair in record.attributes if pair.startswith(_NAME_KEY))
    return next((DEEP["KeyValue"].FromString(pair).value.text for pair in named), b"")


def _fields(body: Any) -> list[bytes]:
    fields: list[bytes] = body.pairs.values[:]
    if fields or body.WhichOneof("kind") in (None, "pairs"):
        return fields
    return [OPAQUE_PAIRS["KeyValue"](key=b"body", value=body).SerializeToString()]


def holds_logs(body: bytes) -> bool:
    """Nothing in a file says which signal it holds. But a log record has no ids where a span has them."""
    try:
        resources = SHALLOW["Request"].FromString(body).resource_spans
    except DecodeError as error:
        raise InvalidRequest(NOT_OTLP) from error
    items = (item for resource in resources for scope in resource.scope_spans for item in scope.spans)
    try:
        first = DEEP["Span"].FromString(next(items))
    except StopIteration:
        return False
    except DecodeError:
        return True
    return not (first.trace_id or first.span_id)
