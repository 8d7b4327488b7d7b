"""What the endpoint is asked, and what it answers."""

import json
from collections.abc import Mapping
from typing import NamedTuple

_NO_RETRY = {"x-should-retry": "false", "retry-after-ms": "1"}


class Request(NamedTuple):
    method: str
    url: str
    """Of the provider that it is meant for."""
    headers: Mapping[str, str]
    """In lower case."""
    body: bytes


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Answer:
    return Answer(status, {"content-type": "application/json", **(headers or {})}, json.dumps(value).encode())


def failure(status: int, body: object, headers: Mapping[str, str] | None = None) -> Answer:
    """One that a client is not to try again. Text becomes a body that both providers' clients read."""
    if isinstance(body, str):
        body = {"type": "error", "error": {"type": "replay_error", "message": body}}
    return as_json(body, status, {**_NO_RETRY, **(headers or {})})
