"""What a run's agents were given: instructions, earlier messages and tools."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from spanjury_core.judging.json_values import as_text, structured
from spanjury_core.judging.recorded import Recorded
from spanjury_core.judging.transcripts import called
from spanjury_core.judging.turns import Agent, Message, Role, ToolRequest
from spanjury_core.reading import messages
from spanjury_core.reading.dialogue import text_of
from spanjury_core.reading.fingerprint import tool_names_in
from spanjury_schemas.words import SpanKind

_MOST_INSTRUCTIONS = 8
_CACHED_LENGTH = 100_000
_SPEAKERS = {"user": Role.USER, "assistant": Role.ASSISTANT}


def instructions_and_earlier(calls: Sequence[Recorded], request: str | None) -> tuple[str | None, tuple[Message, ...]]:
    """Of all the calls' prompts, it parses one for the conversation, and one for each other set of instructions."""
    if not (prompted := [call for call in calls if call.given]):
        return None, ()
    main = next((call for call in reversed(prompted) if call.user_text == request), prompted[0])
    prompt = _prompt(main)
    others = {call.instructions_hash: call for call in prompted if call.instructions_hash != main.instructions_hash}
    told = [_instructions(main, prompt)]
    told += [_instructions(call, _prompt(call)) for key, call in islice(others.items(), _MOST_INSTRUCTIONS) if key]
    questions = (place for place in reversed(range(len(prompt))) if _is_question(prompt[place], request))
    earlier = tuple(each for message in prompt[: next(questions, 0)] for each in _transcribed(message))
    return "\n\n".join(filter(None, told)) or None, earlier


def _prompt(call: Recorded) -> list[messages.Message]:
    return list(filter(None, map(messages.message, call.prompt())))


def _instructions(call: Recorded, prompt: list[messages.Message]) -> str | None:
    parts = [part for message in prompt if message["role"] == "system" for part in message["parts"]]
    apart = text_of(messages.parts(messages.parse(call.instructions)), None) if call.instructions else None
    return apart or text_of(parts, None)


def _is_question(message: messages.Message, request: str | None) -> bool:
    """Some vendors send a tool's result as the user's message, and the next request may share it."""
    has_result = any(part["type"] == "tool_call_response" for part in message["parts"])
    return message["role"] == "user" and (not has_result or text_of(message["parts"]) == (request or ""))


def _transcribed(message: messages.Message) -> Iterator[Message]:
    if (role := _SPEAKERS.get(message["role"])) and (text := text_of(message["parts"], None)):
        yield Message(role, text)
    for part in message["parts"]:
        if part["type"] == "tool_call":
            yield Message(Role.TOOL_CALL, called(ToolRequest(str(part["name"]), as_text(part.get("arguments")))))
        elif part["type"] == "tool_call_response" and (result := as_text(part.get("response"))):
            yield Message(Role.TOOL_RESULT, result)


def agents_of(spans: Sequence[Recorded], calls: Sequence[Recorded], main: str) -> tuple[Agent, ...]:
    tools: dict[str, dict[str, str]] = {}
    descriptions = {}
    for span in (*(each for each in spans if each.kind == SpanKind.AGENT), *calls):
        name = span.agent or span.agent_above or main
        offered = tools.setdefault(name, {})
        if span.definitions or not offered:
            offered |= offered_tools(span)
        if span.about:
            descriptions[name] = span.about
    for declared in _declared(spans):
        tools.setdefault(declared.name, {}).update(declared.tools)
        descriptions[declared.name] = declared.description or descriptions.get(declared.name, "")
    return tuple(Agent(name, descriptions.get(name) or None, offered) for name, offered in tools.items())


def offered_tools(span: Recorded) -> dict[str, str]:
    offered: dict[str, str] = {}
    for text in span.definitions:
        offered |= _cached_tools(text) if len(text) < _CACHED_LENGTH else _tools(text)
    # A whole request, which some libraries send as it is, lists its tools.
    if not offered and isinstance(span.given, bytes) and span.given.startswith(b"{") and b'"tools"' in span.given:
        return _tools(as_text(_in_request(messages.parse(span.given))) or "")
    return offered


def _in_request(request: Any) -> Any:
    match request:
        case {"tools": tools} | {"config": {"tools": tools}}:
            return tools
    return None


def _declared(spans: Sequence[Recorded]) -> Iterator[Agent]:
    roster = structured(next((span.roster for span in spans if span.roster), None))
    for each in roster if isinstance(roster, list) else ():
        if isinstance(each, dict) and isinstance(name := each.get("name"), str):
            yield Agent(name, as_text(each.get("description")), _tools(as_text(each.get("tools")) or ""))


def _tools(definitions: str) -> dict[str, str]:
    described = dict(_descriptions(structured(definitions)))
    return {name: described.get(name, "") for name in tool_names_in(definitions) if name}


_cached_tools = lru_cache(maxsize=256)(_tools)


def _descriptions(value: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    match value:
        case {"name": str() as name, "description": str() as description}:
            yield name, description
        case dict() | list() if depth < 5:
            for inner in value.values() if isinstance(value, dict) else value:
                yield from _descriptions(structured(inner) if isinstance(inner, str) else inner, depth + 1)
