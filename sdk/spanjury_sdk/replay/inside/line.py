"""Calls the endpoint."""

import json
import os
from collections.abc import Mapping
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from spanjury_sdk.replay.protocol import HOP_HEADERS, URL_VARIABLE

URL = urlsplit(os.environ[URL_VARIABLE])
# Instrumentors and mocks may patch the class later.
_request, _getresponse = HTTPConnection.request, HTTPConnection.getresponse


class NoRecording(Exception):
    """The case is undecided, whether or not the code catches this."""


class Heard(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def send(path: str, body: bytes, headers: Mapping[str, str]) -> Heard:
    connection = HTTPConnection(URL.netloc, timeout=None)
    try:
        kept = {key: value for key, value in headers.items() if key.lower() not in HOP_HEADERS}
        _request(connection, "POST", f"{URL.path}/{path}", body, kept)
        response = _getresponse(connection)
        return Heard(response.status, dict(response.getheaders()), response.read())
    finally:
        connection.close()


def ask(path: str, value: object) -> Any:
    # Half a surrogate pair is no JSON to the endpoint.
    heard = send(path, json.dumps(value, ensure_ascii=False).encode(errors="replace"), {})
    if heard.status != 200:
        raise NoRecording(json.loads(heard.body)["error"]["message"])
    return json.loads(heard.body)


def doubt(kind: str, reason: str) -> None:
    ask("doubts", {"kind": kind, "reason": reason})
