"""What each API provides, and what they have in common."""

import json
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from pydantic import JsonValue

from spanjury_sdk.cases.runs import Message, ModelCall, ToolRequest

Json = dict[str, Any]


class Api(Protocol):
    """A module. Each function may raise what malformed JSON makes it raise."""

    def asked(self, request: Json) -> ModelCall: ...

    def unservable_tools(self, request: Json) -> list[str]:
        """The kinds of tool on offer that could act on the world without being asked of the recording."""

    def response(self, request: Json, reply: Message, input_tokens: int, output_tokens: int) -> Json: ...

    def events(self, request: Json, response: Json) -> Iterator[Json]: ...

    def joined(self, events: list[Json]) -> Json:
        """The response that was streamed."""

    def heard(self, response: Json) -> ModelCall:
        """Its reply and its tokens."""


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    parts = [part if isinstance(part, str) else part.get("text") or part.get("refusal") for part in content]
    return "\n".join(filter(None, parts))


def tool_request(call_id: str | None, name: str, arguments: str | None) -> ToolRequest:
    try:
        return ToolRequest(id=call_id, name=name, arguments=json.loads(arguments or "{}"))
    except ValueError:
        return ToolRequest(id=call_id, name=name, arguments=arguments)


def arguments_text(arguments: JsonValue) -> str:
    """Text is what a model wrote that was no JSON, and the code is to meet it again."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def pieces(text: str) -> list[str]:
    """More than one, so that code which keeps only the last piece of a stream shows it."""
    size = max(8, len(text) // 4 + 1)
    return [text[at : at + size] for at in range(0, len(text), size)]


def event_stream(events: Iterable[Json]) -> bytes:
    """Events with a type are named by it. A stream of those without one ends with a mark."""
    listed = list(events)
    named = "type" in listed[0]
    lines = [(f"event: {each['type']}\n" if named else "") + f"data: {json.dumps(each)}\n\n" for each in listed]
    return "".join(lines if named else [*lines, "data: [DONE]\n\n"]).encode()


def read_events(stream: bytes) -> list[Json]:
    data = [line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:")]
    return [json.loads(each) for each in data if each.startswith(b"{")]
