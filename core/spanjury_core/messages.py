"""Finds the question, the answer and the tool calls in a span's input and output messages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

TEXT_LIMIT = 16_000

Part = dict[str, Any]


class Prompt(NamedTuple):
    question: str | None
    answered_calls: list[str]
    """The ids of the tool calls whose results follow the question."""


class Reply(NamedTuple):
    answer: str | None
    requested_tools: list[tuple[str, str | None]]
    """The name and call id of each tool call."""


def read_prompt(messages: bytes) -> Prompt:
    # History is most of a prompt. A cut that is not between two messages does not parse.
    cut = messages.rfind(b"{", 0, max(messages.rfind(b'"user"'), 0))
    latest = _read_prompt(b"[" + messages[cut:])
    return latest if latest.question else _read_prompt(messages)


def _read_prompt(messages: bytes) -> Prompt:
    answered: list[str] = []
    for message in reversed(_parse(messages)):
        results = [part for part in _parts(message) if part.get("type") == "tool_call_response"]
        answered += [str(part.get("id") or part.get("name")) for part in results]
        if message.get("role") == "user" and not results:
            return Prompt(_text(message), answered)
    return Prompt(None, answered)


def read_reply(messages: bytes) -> Reply:
    replies = [message for message in _parse(messages) if message.get("role", "assistant") == "assistant"]
    if not replies:
        return Reply(None, [])
    calls = [part for part in _parts(replies[-1]) if part.get("type") == "tool_call" and part.get("name")]
    requested = [(str(call["name"]), str(call["id"]) if call.get("id") else None) for call in calls]
    return Reply(_text(replies[-1]), requested)


def _parse(messages: bytes) -> list[dict[str, Any]]:
    try:
        parsed = orjson.loads(messages)
    except orjson.JSONDecodeError:
        # SDKs cut long attributes short. The span keeps what came.
        return []
    return [message for message in parsed if isinstance(message, dict)] if isinstance(parsed, list) else []


def _parts(message: dict[str, Any]) -> Iterator[Part]:
    parts = message.get("parts")
    return (part for part in (parts if isinstance(parts, list) else ()) if isinstance(part, dict))


def _text(message: dict[str, Any]) -> str | None:
    texts = (part.get("content") for part in _parts(message) if part.get("type") == "text")
    return "\n".join(text for text in texts if isinstance(text, str))[:TEXT_LIMIT] or None
