"""OTLP over gRPC. Requests stay bytes, as intake wants them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

import grpc

from spanjury.errors import Refusal, explain
from spanjury.gateway.service import MAX_REQUEST_BYTES, sender, take
from spanjury.runtime import Runtime
from spanjury_core.otlp.exports import Export, Signal
from spanjury_infra import metrics
from spanjury_infra.errors import SetupError, Unavailable

_SERVICES = {
    "trace.v1.TraceService": Signal.TRACES,
    "logs.v1.LogsService": Signal.LOGS,
    "metrics.v1.MetricsService": None,
}
_CODES = {
    HTTPStatus.BAD_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    HTTPStatus.UNAUTHORIZED: grpc.StatusCode.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: grpc.StatusCode.PERMISSION_DENIED,
    HTTPStatus.SERVICE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # By default gRPC shares a port that is in use, and would take half of another server's traffic.
    ("grpc.so_reuseport", 0),
]


@asynccontextmanager
async def serving_grpc(runtime: Runtime, address: str, port: int) -> AsyncIterator[int]:
    """Gives the port that it listens on."""
    handlers = [
        grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{name}",
            {"Export": grpc.unary_unary_rpc_method_handler(partial(_export, runtime, signal))},
        )
        for name, signal in _SERVICES.items()
    ]
    server = grpc.aio.server(handlers=handlers, options=_OPTIONS)
    try:
        port = server.add_insecure_port(f"{address}:{port}")
    except RuntimeError as error:
        raise SetupError(f"Cannot listen on {address}:{port}. Choose another --grpc-port.") from error
    await server.start()
    try:
        yield port
    finally:
        await server.stop(5)


async def _export(
    runtime: Runtime, signal: Signal | None, body: bytes, context: grpc.aio.ServicerContext[Any, Any]
) -> bytes:
    try:
        authorization = dict(context.invocation_metadata() or ()).get("authorization", "")
        caller = await sender(runtime.control, str(authorization))
        answer = (await take(runtime.intake, caller, Export(body, signal))).SerializeToString() if signal else b""
    except (Refusal, Unavailable) as error:
        status, _ = explain(error)
        metrics.OTLP_REQUESTS.labels(int(status)).inc()
        await context.abort(_CODES[status], str(error))
    metrics.OTLP_REQUESTS.labels(int(HTTPStatus.OK)).inc()
    return answer
