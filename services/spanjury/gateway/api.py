"""OTLP over HTTP. Errors are a `google.rpc.Status`, as the specification has them."""

import asyncio
from http import HTTPStatus

import pyarrow as pa
from fastapi import APIRouter, Request, Response
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import ClientDisconnect

from spanjury.access.principal import Action
from spanjury.dependencies import caller_of, runtime_of
from spanjury.errors import BadRequest, Refusal, TooLarge, UnsupportedMedia, explain
from spanjury_core.otlp.requests import InvalidRequest
from spanjury_infra import metrics
from spanjury_infra.errors import Unavailable
from spanjury_streams.intake import Receipt

MAX_REQUEST_BYTES = 64 * 2**20
PROTOBUF = "application/x-protobuf"

_TOO_LARGE = f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB after decompression. Send smaller batches."
_READ_BYTES = 2**20

router = APIRouter(tags=["otlp"])


@router.post(
    "/v1/traces",
    response_class=Response,
    openapi_extra={"requestBody": {"content": {PROTOBUF: {}}}, "security": [{"HTTPBearer": []}]},
)
async def export_traces(request: Request) -> Response:
    """Takes an `ExportTraceServiceRequest`. 200 means that the log holds it."""
    try:
        response = Response(_acknowledgement(await _accept(request)), media_type=PROTOBUF)
    except (Refusal, Unavailable) as error:
        status, headers = explain(error)
        response = Response(Status(message=str(error)).SerializeToString(), status, headers, PROTOBUF)
    except ClientDisconnect:
        response = Response(status_code=HTTPStatus.BAD_REQUEST)
    metrics.OTLP_REQUESTS.labels(int(response.status_code)).inc()
    return response


async def _accept(request: Request) -> Receipt:
    intake, caller = (await runtime_of(request)).intake, await caller_of(request)
    project = caller.project_for(Action.INGEST)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != PROTOBUF:
        raise UnsupportedMedia(f"The Content-Type must be {PROTOBUF}, not `{media_type}`.")
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip"):
        raise UnsupportedMedia(f"The Content-Encoding must be gzip or absent, not `{encoding}`.")
    intake.admit()
    body = await _read(request)
    if encoding != "identity":
        body = await asyncio.to_thread(_decompress, body, encoding)
    try:
        return await intake.accept(body, project, caller.key.env)
    except InvalidRequest as error:
        raise BadRequest(str(error)) from error


async def _read(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise TooLarge(_TOO_LARGE)
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
            raise TooLarge(_TOO_LARGE)
        chunks.append(chunk)
    return b"".join(chunks)


def _decompress(body: bytes, encoding: str) -> bytes:
    stream, chunks = pa.CompressedInputStream(pa.BufferReader(body), encoding), []
    try:
        while chunk := stream.read(_READ_BYTES):
            chunks.append(chunk)
            if len(chunks) * _READ_BYTES > MAX_REQUEST_BYTES:
                raise TooLarge(_TOO_LARGE)
    except OSError as error:
        raise BadRequest(f"The body is not valid {encoding}: {error}") from error
    return b"".join(chunks)


def _acknowledgement(receipt: Receipt) -> bytes:
    response = ExportTraceServiceResponse()
    if receipt.rejected:
        response.partial_success.rejected_spans = receipt.rejected.total()
        response.partial_success.error_message = "; ".join(
            f"{count} refused because {reason}" for reason, count in receipt.rejected.items()
        )
    return response.SerializeToString()
