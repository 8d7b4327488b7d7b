"""Diverts the code's model calls to the endpoint, whatever address their client was given."""

import io
import os
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from spanjury_sdk.replay.inside import line
from spanjury_sdk.replay.protocol import FAILURE_HEADER, MEANT_FOR_HEADER, api_of

_BUNDLE_BYTES = 50_000


def _diverted(url: str, headers: Mapping[str, str], body: bytes) -> Callable[[], line.Heard] | None:
    parts = urlsplit(url)
    if not api_of(parts.path, body):
        return None
    if parts.netloc == line.URL.netloc:
        return partial(line.send, url.removeprefix(f"{line.URL.geturl()}/"), body, headers)
    return partial(line.send, "diverted", body, {**headers, MEANT_FOR_HEADER: url})


def patch_httpx(httpx: Any) -> None:
    """At the lowest transport, so that the code's own hooks and transports still run."""
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def diverted(request: Any) -> Callable[[], line.Heard] | None:
        try:
            return _diverted(str(request.url), request.headers, request.content)
        except httpx.RequestNotRead:
            return None

    def response(heard: line.Heard) -> Any:
        if failure := heard.headers.get(FAILURE_HEADER):
            raise (httpx.ReadTimeout if failure == "timeout" else httpx.ConnectError)(f"The recorded {failure} error")
        return httpx.Response(heard.status, headers=heard.headers, stream=httpx.ByteStream(heard.body))

    def handle(self: Any, request: Any) -> Any:
        return response(call()) if (call := diverted(request)) else send(self, request)

    async def handle_async(self: Any, request: Any) -> Any:
        import asyncio

        return (
            response(await asyncio.to_thread(call)) if (call := diverted(request)) else await send_async(self, request)
        )

    httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request = handle, handle_async


def patch_requests(adapters: Any) -> None:
    send = adapters.HTTPAdapter.send

    def handle(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        from urllib3 import HTTPResponse

        body = request.body.encode() if isinstance(request.body, str) else request.body
        if not (isinstance(body, bytes) and (call := _diverted(request.url, request.headers, body))):
            return send(self, request, *args, **kwargs)
        heard = call()
        if failure := heard.headers.get(FAILURE_HEADER):
            raise (adapters.ReadTimeout if failure == "timeout" else adapters.ConnectionError)(request=request)
        raw = HTTPResponse(io.BytesIO(heard.body), heard.headers, heard.status, preload_content=False)
        return self.build_response(request, raw)

    adapters.HTTPAdapter.send = handle


def patch_retries(client: Any) -> None:
    """A recorded time-out has no response that could tell a provider's client not to wait and try again."""
    wait = getattr(client.BaseClient, "_calculate_retry_timeout", None)

    def no_wait_without_response(self: Any, remaining_retries: int, options: Any, *rest: Any, **named: Any) -> Any:
        return wait(self, remaining_retries, options, *rest, **named) if wait and any((*rest, *named.values())) else 0

    client.BaseClient._calculate_retry_timeout = no_wait_without_response


def load_certificates_late() -> None:
    """Each new client reads them, which takes longer than a whole case, and most never shake hands."""
    load = ssl.SSLContext.load_verify_locations

    def later(self: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        loading = partial(load, self, cafile, capath, cadata)
        # A small file is the code's own, and may be gone later.
        if cafile and Path(os.fsdecode(cafile)).stat().st_size > _BUNDLE_BYTES:
            vars(self).setdefault("_spanjury_unloaded", []).append(loading)
        else:
            loading()

    def loading_first(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(self: ssl.SSLContext, *args: Any, **kwargs: Any) -> Any:
            for each in vars(self).get("_spanjury_unloaded", ()):
                each()
            vars(self).pop("_spanjury_unloaded", None)
            return method(self, *args, **kwargs)

        return call

    ssl.SSLContext.load_verify_locations = later  # type: ignore[method-assign]
    for name in ("wrap_socket", "wrap_bio", "get_ca_certs", "cert_store_stats"):
        setattr(ssl.SSLContext, name, loading_first(getattr(ssl.SSLContext, name)))
