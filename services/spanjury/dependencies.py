"""What a route asks for to get the runtime and its caller."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor

from spanjury.access import sign_ins
from spanjury.access.principal import Action, Principal, authenticate
from spanjury.errors import Forbidden, Unauthenticated
from spanjury.runtime import Runtime

TRACELY_KEY = "X-Tracely-Key"
"""Senders that were set up for Tracely may have the key in this header."""

_BEARER = HTTPBearer(auto_error=False, description="A project's key.")


class _Anything(PathConvertor):
    """An id is any text, and `path` stops at a line break."""

    regex = "(?s:.+)"


register_url_convertor("anything", _Anything())


async def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def grants_of(
    request: Request, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> list[Principal]:
    """The caller in each project that it may see, the one that it asks about first."""
    runtime, cookie = await runtime_of(request), request.cookies.get(sign_ins.COOKIE)
    secret = credentials.credentials if credentials else request.headers.get(TRACELY_KEY)
    if secret or not cookie:
        return [await authenticate(runtime.control, secret)]
    if request.method not in ("GET", "HEAD"):
        require_same_origin(request)
    grants = await sign_ins.holders(runtime, cookie)
    asked = request.headers.get("Spanjury-Project") or request.query_params.get("project")
    grants.sort(key=lambda each: each.project_for(Action.READ) != asked)
    if not grants or asked not in (None, grants[0].project_for(Action.READ)):
        raise Unauthenticated("Sign in to this project.")
    return grants


def require_same_origin(request: Request) -> None:
    """A cookie goes with requests from other ports of its host too, so SameSite alone is not enough."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin", "")
    # Browsers send the first only over TLS and to loopback.
    if not (site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("Host")):
        raise Forbidden("A change that is made with a cookie must come from Spanjury's own pages.")


Running = Annotated[Runtime, Depends(runtime_of)]
Grants = Annotated[list[Principal], Depends(grants_of)]


async def _caller(grants: Grants) -> Principal:
    return grants[0]


Caller = Annotated[Principal, Depends(_caller)]
