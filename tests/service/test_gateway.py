import gzip
import random

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.processes import PROTOBUF
from tests.support.spans import Run, finished, request

GZIP = PROTOBUF | {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporter_delivers(project, compression):
    headers = {"Authorization": f"Bearer {project.key}"}
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{project.url}/v1/traces", headers=headers, compression=compression)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("tests")

    with (
        tracer.start_as_current_span("invoke_agent a", attributes={"gen_ai.operation.name": "invoke_agent"}) as root,
        pytest.raises(ZeroDivisionError),
        tracer.start_as_current_span("divide", attributes={"gen_ai.tool.name": "divide"}),
    ):
        raise ZeroDivisionError("by zero")
    provider.shutdown()

    trace = project.until(f"traces/{root.get_span_context().trace_id:032x}", verdict="fail", agent="a")
    assert trace["failures"][0]["reason"] == "divide failed: ZeroDivisionError: by zero"


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, 400, "not an OTLP"),
        (b"not gzip", GZIP, 400, "not valid gzip"),
        (gzip.compress(request(*finished().spans))[:-20], GZIP, 400, "not valid gzip"),
        (b"", PROTOBUF | {"Authorization": "Bearer wrong"}, 401, "unknown"),
        (b"", PROTOBUF | {"Authorization": ""}, 401, "Authorization: Bearer"),
        (gzip.compress(bytes(64 * 2**20 + 1)), GZIP, 413, "64 MiB"),
        (bytes(64 * 2**20 + 1), PROTOBUF, 413, "64 MiB"),
        (b"", {"Content-Type": "text/plain"}, 415, "text/plain"),
        (b"", PROTOBUF | {"Content-Encoding": "br"}, 415, "br"),
    ],
    ids=lambda each: str(each) if isinstance(each, int) else "",
)
def test_a_refusal_is_a_status_that_names_the_cause(project, body, headers, status, cause):
    response = project.export(body, headers)

    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/x-protobuf")
    assert cause in Status.FromString(response.content).message


def test_an_empty_request_succeeds(project):
    response = project.export(b"")

    assert (response.status_code, response.content) == (200, b"")


def test_a_bad_span_is_refused_by_partial_success(project):
    run = finished()

    response = project.export(request(Run().span("bad", trace_id=bytes(16)), *run.spans))

    partial = ExportTraceServiceResponse.FromString(response.raise_for_status().content).partial_success
    assert (partial.rejected_spans, "trace id" in partial.error_message) == (1, True)
    project.graded(run, span_count=3)


def test_a_span_of_ten_megabytes_is_kept_whole(project):
    run, payload = finished(), random.Random(0).randbytes(5 * 2**20).hex()
    run.tool("download", {"gen_ai.tool.call.result": payload})

    project.send_runs(run)

    assert project.graded(run, span_count=4)["spans"][-1]["attributes"]["gen_ai.tool.call.result"] == payload
