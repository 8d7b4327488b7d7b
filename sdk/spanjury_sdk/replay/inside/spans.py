"""Puts the code's spans under the replay's root, and takes them to the endpoint instead of its own backends."""

import os
import sys
from typing import Any

from spanjury_sdk.replay.inside import line
from spanjury_sdk.replay.protocol import TRACED_VARIABLE

IS_TRACED = bool(os.environ.get(TRACED_VARIABLE))
EXPORTERS = [
    f"opentelemetry.exporter.otlp.{protocol}.{module}"
    for protocol in ("proto.http", "proto.grpc", "json.http")
    for module in ("trace_exporter", "_log_exporter", "metric_exporter")
]
_ended: list[Any] = []


def _root() -> Any:
    from opentelemetry import trace

    if not (traceparent := os.environ.get("TRACEPARENT")):
        return trace.INVALID_SPAN
    _, trace_id, span_id, _ = traceparent.split("-")
    return trace.NonRecordingSpan(trace.SpanContext(int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(1)))


def patch_sdk(sdk: Any) -> None:
    from opentelemetry import trace

    initialize, start_span = sdk.TracerProvider.__init__, sdk.Tracer.start_span

    class Collector(sdk.SpanProcessor):  # type: ignore[misc]
        def on_end(self, span: Any) -> None:
            _ended.append(span)

    def initialize_collected(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if IS_TRACED:
            self.add_span_processor(Collector())

    def start_under_root(self: Any, name: str, context: Any = None, *args: Any, **kwargs: Any) -> Any:
        """A context would not reach the code's own threads."""
        if not trace.get_current_span(context).get_span_context().is_valid:
            context = trace.set_span_in_context(_root(), context)
        return start_span(self, name, context, *args, **kwargs)

    sdk.TracerProvider.__init__, sdk.Tracer.start_span = initialize_collected, start_under_root


def patch_exporter(module: Any) -> None:
    for kind in ("Span", "Log", "Metric"):
        if exporter := getattr(module, f"OTLP{kind}Exporter", None):
            results = [each for name, each in vars(module).items() if name.endswith("ExportResult")]
            success = results[0].SUCCESS if results else None
            exporter.export = lambda *_, _success=success, **__: _success


def ensure_provider() -> None:
    """Code that is traced in production may leave it to its `main` to set one."""
    if IS_TRACED and (trace := sys.modules.get("opentelemetry.trace")):
        import opentelemetry.exporter.otlp.proto.common.trace_encoder  # noqa: F401
        from opentelemetry.sdk.trace import TracerProvider

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(TracerProvider())


def send() -> None:
    if _ended:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        trace_id = _root().get_span_context().trace_id
        request = encode_spans([span for span in list(_ended) if span.context.trace_id == trace_id])
        line.send("v1/traces", request.SerializeToString(), {"content-type": "application/x-protobuf"})
