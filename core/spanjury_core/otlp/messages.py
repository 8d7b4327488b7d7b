"""OTLP's messages, declared to the depth that each reader needs.

On the wire a string, a nested message and bytes look alike. Declaring a field as bytes skips the work
of parsing it, and lets text that is not valid UTF-8 through, which the official classes refuse.
"""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

# Each field is "number name type", and `*` marks a repeated one.
_MESSAGES = {
    "Request": "1 resource_spans ResourceSpans*",
    "ResourceSpans": "1 resource Resource, 2 scope_spans ScopeSpans*",
    "ScopeSpans": "1 scope Scope, 2 spans Span*",
    "Resource": "1 attributes KeyValue*",
    "Scope": "1 name bytes, 2 version bytes, 3 attributes KeyValue*",
    "Span": "1 trace_id bytes, 2 span_id bytes, 3 trace_state bytes, 4 parent_span_id bytes, 5 name bytes, "
    "6 kind int32, 7 start fixed64, 8 end fixed64, 9 attributes KeyValue*, 11 events Event*, "
    "13 links Link*, 15 status Status, 16 flags fixed32",
    "Event": "1 time fixed64, 2 name bytes, 3 attributes KeyValue*",
    "Link": "1 trace_id bytes, 2 span_id bytes, 4 attributes KeyValue*",
    "Status": "2 message bytes, 3 code int32",
    "KeyValue": "1 key bytes, 2 value Value",
    "Value": "1 text bytes, 2 boolean bool, 3 integer int64, 4 double double, 5 array Array, "
    "6 pairs Pairs, 7 binary bytes",
    "Logs": "1 resource_logs ResourceLogs*",
    "ResourceLogs": "1 resource Resource, 2 scope_logs ScopeLogs*",
    "ScopeLogs": "1 scope Scope, 2 log_records LogRecord*",
    "LogRecord": "1 time fixed64, 5 body Value, 6 attributes KeyValue*, 9 trace_id bytes, 10 span_id bytes, "
    "11 observed_time fixed64, 12 event_name bytes",
    "Array": "1 values Value*",
    "Pairs": "1 values KeyValue*",
}


def _declare(package: str, unparsed: set[str]) -> dict[str, Any]:
    """The message classes by name, with fields of the `unparsed` types left as bytes."""
    file = FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(", ")):
            label = Field.LABEL_REPEATED if kind.endswith("*") else Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            kind = "bytes" if kind.rstrip("*") in unparsed else kind.rstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
        if name == "Value":
            message.oneof_decl.add(name="kind")
            for field in message.field:
                field.oneof_index = 0
    pool = DescriptorPool()
    pool.Add(file)
    return {name: GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}")) for name in _MESSAGES}


DEEP = _declare("deep", unparsed=set())
# Arrow has no recursive types.
FLAT = _declare("flat", unparsed={"Array", "Pairs"})
SHALLOW = _declare("shallow", unparsed={"Span", "Resource", "Scope"})
OPAQUE_PAIRS = _declare("opaque", unparsed={"KeyValue", "Resource", "Scope"})

REMOTE_PARENT_FLAG = 0x200
# Bits that OTLP reserves. One marks the stand-in for a span that is a dead letter.
STAND_IN_FLAG = 0x8000_0000
# The other marks what is no span, but carries log records about its parent as its events.
ATTACHED_FLAG = 0x4000_0000
