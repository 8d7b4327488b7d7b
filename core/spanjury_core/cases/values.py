"""Recorded texts and messages as the values of a case."""

import json
from ast import literal_eval
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import JsonValue

from spanjury_core.judging.json_values import as_text
from spanjury_core.reading import messages
from spanjury_core.reading.results import unwrapped
from spanjury_sdk.cases.runs import Message, ToolRequest

DEEPEST = 40
_PRINTED_LIMIT = 100_000
_UNREADABLE = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)


def decoded(text: str | None) -> JsonValue:
    """The value that a text spells in JSON or as Python prints it, or else the text."""
    if text is None:
        return None
    is_printed = text.startswith(("{'", "[{'", "['")) and len(text) <= _PRINTED_LIMIT
    with suppress(*_UNREADABLE):
        value: JsonValue = literal_eval(text) if is_printed else json.loads(text)
        # Refuses what JSON cannot hold: a set, NaN, or half a character.
        spelled = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        # As a number, a version such as 1.10 would change.
        is_whole = isinstance(value, dict | list) or (not isinstance(value, str) and spelled.decode() == text)
        if is_whole and is_shallow(value):
            exact: JsonValue = json.loads(spelled)
            return exact
    return text


def is_shallow(value: Any, depth: int = DEEPEST) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(is_shallow(each, depth - 1) for each in inner)


def returned(result: JsonValue) -> JsonValue:
    """Without the wrapper in which a framework marks an error. MCP's is the tool's own value, so it stays."""
    inner, is_error = unwrapped(result)
    if not is_error or (isinstance(result, dict) and "isError" in result):
        return result
    return decoded(_text_in(inner))


def messages_in(raw: Iterable[Any]) -> Iterator[Message]:
    """Each tool result is a message of its own, as it is for OpenAI. Media and reasoning are left out."""
    for message in filter(None, map(messages.message, raw)):
        parts = message["parts"]
        results = [part for part in parts if part["type"] == "tool_call_response"]
        for part in results:
            yield Message(role="tool", text=_text_in(part.get("response")), tool_call_id=_id_of(part))
        text, calls = joined(parts), requests_in(parts)
        if text or calls or not results:
            role = message["role"] if message["role"] in ("system", "assistant", "tool") else "user"
            yield Message(role=role, text=text, tool_calls=calls)


def without_definitions(prompt: Iterable[Message]) -> tuple[list[Message], list[str]]:
    """The messages, and the names of the tools that Langfuse lists among them."""
    said, tools = [], []
    for message in prompt:
        match decoded(message.text) if message.role == "tool" and not message.tool_call_id else None:
            case {"type": "function", "function": {"name": str() as name}} | {"name": str() as name, "input_schema": _}:
                tools.append(name)
            case _:
                said.append(message)
    return said, tools


def joined(parts: Iterable[messages.Part]) -> str:
    return "\n".join(text for part in parts if part["type"] == "text" and isinstance(text := part.get("content"), str))


def requests_in(parts: Iterable[messages.Part]) -> tuple[ToolRequest, ...]:
    return tuple(
        ToolRequest(id=_id_of(part), name=str(part["name"]), arguments=decoded(as_text(part.get("arguments"))))
        for part in parts
        if part["type"] == "tool_call" and part.get("name")
    )


def _id_of(part: messages.Part) -> str | None:
    return str(part.get("id") or "") or None


def _text_in(response: Any) -> str:
    match response:
        case [{"type": "text"}, *_]:
            return joined(messages.parts(response))
        case [{"text": str() as text}] | {"type": "text" | "error-text", "value": str() as text}:
            return text
        case {"type": "json" | "error-json", "value": value}:
            return as_text(value) or ""
    return as_text(response) or ""
