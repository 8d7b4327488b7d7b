"""What a route asks for to get the runtime and its caller."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from spanjury.access.principal import Principal, authenticate
from spanjury.runtime import Runtime

_BEARER = HTTPBearer(auto_error=False, description="A project's key.")


async def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _caller(
    request: Request, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> Principal:
    return await authenticate((await runtime_of(request)).control, credentials.credentials if credentials else None)


Running = Annotated[Runtime, Depends(runtime_of)]
Caller = Annotated[Principal, Depends(_caller)]
