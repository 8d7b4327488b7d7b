import json

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload import as_json
from spanjury_core.otlp.exports import Export
from spanjury_core.otlp.requests import InvalidRequest
from tests.support.grading import normalized
from tests.support.spans import Run, finished, pairs, request


def from_json(text):
    return Export(text.encode(), is_json=True).as_spans()


def test_json_reads_as_the_same_request_in_protobuf_does():
    values = {"int": -(2**63), "float": 0.5, "bool": False, "bytes": b"\xfb\xff", "deep": [{"a": ["é"]}], "none": None}
    span = Run().tool("find", values, error="no", raises="E", kind=3, flags=0x301, trace_state="a=b")
    span.links.add(trace_id=b"\xfb" * 16, span_id=b"\xff" * 8, attributes=pairs({"n": 1}))
    body = request(span)

    for text in (as_json(body), MessageToJson(ExportTraceServiceRequest.FromString(body))):
        assert normalized(from_json(text)[0]).drop("version").equals(normalized(body).drop("version"))


@pytest.mark.parametrize("fault", [{"traceId": "not hex"}, {"name": 5}, {"attributes": {"a": 1}}, {"kind": [1]}, 7])
def test_a_misshapen_span_costs_only_itself(fault):
    document = json.loads(as_json(request(*finished().spans)))
    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans.append(spans[0] | fault if isinstance(fault, dict) else fault)

    body, unreadable = from_json(json.dumps(document))

    assert (len(normalized(body)), unreadable.total()) == (3, 1)


@pytest.mark.parametrize("text", ["{", "[]", '{"resource_spans": []}', '{"resourceSpans": 5}', "[" * 100_000])
def test_what_is_no_request_is_refused(text):
    with pytest.raises(InvalidRequest):
        from_json(text)
