"""HTTP under the outbound policy. Import it late, as aiohttp is slow to load."""

import errno
import os
import socket
from functools import partial

import aiohttp
import httpx2

from spanjury_infra.outbound.policy import OutboundPolicy

MAX_BODY_BYTES = 4 * 2**20

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)
# They describe the bytes on the wire, which aiohttp has unpacked.
_WIRE_HEADERS = {b"content-encoding", b"content-length", b"transfer-encoding"}


class Forbidden(httpx2.TransportError):
    """The policy refuses the address, or the answer's size. Asking again will not help."""


class Oversized(Forbidden):
    pass


class _RefusedAddress(PermissionError):
    """An OSError, so that aiohttp goes on to the host's other addresses."""


def outbound_client(policy: OutboundPolicy) -> httpx2.AsyncClient:
    """It follows no redirect and uses no proxy. The caller bounds a request's time."""
    return httpx2.AsyncClient(transport=_Transport(policy), trust_env=False, follow_redirects=False, timeout=None)


class _Transport(httpx2.AsyncBaseTransport):
    """aiohttp shows each address before it connects, and its pool stays cheap with hundreds of connections."""

    def __init__(self, policy: OutboundPolicy) -> None:
        self._policy = policy
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host, content = request.url.raw_host.decode(), await request.aread()
        headers = [(name, text) for name, text in request.headers.items() if name != "accept-encoding"]
        try:
            async with self._session(host).request(
                request.method, str(request.url), headers=headers, data=content or None, allow_redirects=False
            ) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise Oversized(f"the answer is larger than {MAX_BODY_BYTES // 2**20} MiB")
        except aiohttp.ClientError as error:
            raise _explained(error, host) from error
        kept = [(name, text) for name, text in response.raw_headers if name.lower() not in _WIRE_HEADERS]
        return httpx2.Response(response.status, headers=kept, content=bytes(body))

    def _session(self, host: str) -> aiohttp.ClientSession:
        if host not in self._sessions:
            connector = aiohttp.TCPConnector(limit=0, socket_factory=partial(self._socket, host))
            self._sessions[host] = aiohttp.ClientSession(
                connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()
            )
        return self._sessions[host]

    def _socket(self, host: str, target: aiohttp.AddrInfoType) -> socket.socket:
        """Checked here, after any name is resolved, so that no spelling and no second DNS answer gets round it."""
        family, kind, protocol, _, address = target
        if not self._policy.allows(host, str(address[0])):
            raise _RefusedAddress(errno.EACCES, "refused by the outbound policy")
        return socket.socket(family, kind, protocol)

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()


def _explained(error: aiohttp.ClientError, host: str) -> httpx2.TransportError:
    match error:
        case aiohttp.ClientSSLError():
            return httpx2.ConnectError(f"TLS with {host} failed: {error.__cause__}")
        case aiohttp.ClientConnectorDNSError():
            return httpx2.ConnectError(f"the name {host} cannot be resolved")
        case aiohttp.ClientConnectorError(os_error=_RefusedAddress()):
            return Forbidden(f"{host} is not a public address. The operator can allow it in SPANJURY_ALLOW_OUTBOUND")
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno).lower() if error.errno else "no address answers"
            return httpx2.ConnectError(f"cannot connect to {host}:{error.port} ({cause})")
        case aiohttp.ConnectionTimeoutError():
            return httpx2.ConnectError(f"cannot connect to {host} within {_TIMEOUT.sock_connect} s")
        case aiohttp.InvalidURL():
            return Forbidden(f"{host} is not a valid host")
        case aiohttp.ClientResponseError():
            return httpx2.RemoteProtocolError("the answer is not HTTP")
    return httpx2.ReadError("the connection broke before the answer was complete")
