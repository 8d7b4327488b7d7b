"""Messages in the shapes of every vendor and framework, read as those of the GenAI conventions.

A message is a `role` and `parts`. A part's `type` is `text`, `reasoning`, `tool_call`, `tool_call_response`,
`uri`, `blob` or `file`. Parts of other types are passed on as they came.
"""

import json
import re
from typing import Any

import orjson

Part = dict[str, Any]
Message = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("user", "human", "HumanMessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "AIMessage", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("system", "developer", "SystemMessage"), "system"),
    **dict.fromkeys(("tool", "function", "ToolMessage"), "tool"),
}
_OWN_ROLES = ("user", "assistant", "tool", "system")
_OWN_FIELDS = {"text": "content", "tool_call": "name", "tool_call_response": "response"}
_CALLS = {"tool_call", "tool-call", "tool_use", "function_call", "function"}
_RESULTS = {"tool_call_response", "tool-result", "tool_result", "function_call_output"}
_TEXTS = {"text", "input_text", "output_text", None}
_THOUGHTS = {"reasoning", "thinking"}
_MEDIA = re.compile("image|audio|video|file|document|binary|inline_?data", re.IGNORECASE)

# Where requests, responses, graph states and function calls keep their messages.
_LISTS = ("messages", "contents", "choices", "candidates", "generations")
_WRAPPERS = ("inputs", "outputs", "update", "kwargs", "data", "message")
_FIELDS = {
    "user": (
        "question",
        "query",
        "user_input",
        "user_message",
        "user_prompt",
        "msg",
        "prompt",
        "input",
        "text",
        "content",
    ),
    "assistant": ("answer", "final_output", "output", "response", "reply", "result", "text", "content"),
}
_CUT_JSON_OR_REPR = re.compile(r'\[\s*[{\[]|\{\s*["\']|[\w.]+\(\w+=|<[\w.]+ object at ')
_DEEPEST = 8


def parse(text: bytes | str) -> Any:
    """JSON as its value, and other text as it is. None for JSON that was cut short, and for a Python repr."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        text = text if isinstance(text, str) else text.decode()
        return _parse_broken_characters(text) if _CUT_JSON_OR_REPR.match(text) else text
    return value if value is None or isinstance(value, dict | list | str) else str(orjson.dumps(value), "ascii")


def _parse_broken_characters(text: str) -> Any:
    """JavaScript escapes half a character that it has cut, which strict parsers refuse."""
    try:
        return orjson.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def listed(value: Any, role: str, depth: int = 0) -> list[Any]:
    """The raw messages in an input (whose `role` is `user`) or an output (`assistant`), oldest first."""
    if depth > _DEEPEST or not value:
        return []
    if isinstance(value, str):
        return [] if _CUT_JSON_OR_REPR.match(value) and role == "user" else [{"role": role, "content": value}]
    if isinstance(value, list):
        if isinstance(value[-1], dict) and _is_message(value[-1]):
            return value
        return listed(value[0], role, depth + 1) if len(value) == 1 else _blocks(value, role)
    if not isinstance(value, dict):
        return []
    return [value] if _is_message(value) else _unwrapped(value, role, depth + 1)


def _blocks(items: list[Any], role: str) -> list[Any]:
    if all(isinstance(item, dict) for item in items):
        return items if any(map(_is_message, items)) else [{"role": role, "content": items}]
    return []


def _unwrapped(value: dict[str, Any], role: str, depth: int) -> list[Any]:
    for key in _LISTS:
        if isinstance(items := value.get(key), list) and items:
            items = items[0] if (isinstance(items[0], list) and key != "messages") or _is_batch(items) else items
            return _instructions(value) + (items if key in _LISTS[:2] else listed(items[:1], role, depth))
    arguments = value.get("args")
    texts = [each for each in arguments if isinstance(each, str | dict | list)] if isinstance(arguments, list) else []
    inner = [value.get(key) for key in (*_WRAPPERS, *_FIELDS[role])]
    # Of several arguments, any could be the question.
    for candidate in inner + texts * (len(texts) == 1 and not value.get("kwargs")):
        if found := listed(candidate, role, depth):
            return _instructions(value) + found if role == "user" else found
    return []


def _is_batch(items: list[Any]) -> bool:
    return len(items) == 1 and isinstance(items[0], list) and all(isinstance(each, dict) for each in items[0])


def _instructions(request: dict[str, Any]) -> list[Any]:
    config = request.get("config")
    text = request.get("system") or request.get("instructions")
    text = text or (config.get("system_instruction") if isinstance(config, dict) else None)
    return [{"role": "system", "content": text}] if text else []


def _is_message(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    speaks = (
        "role" in value
        and isinstance(role := value["role"], str)
        and (role in _ROLES or "parts" in value or "content" in value)
    )
    return speaks or "lc" in value or (isinstance(kind, str) and (kind in _ROLES or "call_id" in value))


def message(raw: Any) -> Message | None:
    # Most messages need no translation.
    if isinstance(raw, dict) and isinstance(own := raw.get("parts"), list) and raw.get("role") in _OWN_ROLES:
        for part in own:
            if not isinstance(part, dict) or not (
                isinstance(kind := part.get("type"), str) and _OWN_FIELDS.get(kind) in part
            ):
                break
        else:
            return raw
    return _translated(raw)


def _translated(raw: Any) -> Message | None:
    if isinstance(raw, list) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, dict):
        return None
    raw = raw["message"] if "role" not in raw and isinstance(raw.get("message"), dict) else raw
    named = raw.get("role") or raw.get("type")
    if "role" not in raw:
        if "call_id" in raw:
            return {"role": "tool" if "output" in raw else "assistant", "parts": [_part(raw)]}
        # LangChain wraps a message's fields, and names its class.
        named = raw["id"][-1] if "lc" in raw and isinstance(raw.get("id"), list) and raw["id"] else named
        wrapped = raw.get("kwargs") or raw.get("data")
        raw = wrapped if isinstance(wrapped, dict) else raw
    role = _ROLES.get(named, named.lower()) if isinstance(named, str) else "user"
    body = raw.get("parts") or raw.get("contents") or raw.get("content")
    if raw.get("tool_call_id") or (role == "tool" and not isinstance(body, list)):
        call_id = raw.get("tool_call_id") or raw.get("name")
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": body}]}
    found = parts(body)
    if calls := raw.get("tool_calls") or raw.get("function_call"):
        found = [each for each in found if each["type"] != "tool_call"] + tool_calls(calls)
    return {"role": role, "parts": found}


def parts(body: Any) -> list[Part]:
    blocks = body if isinstance(body, list) else [body]
    texts = ({"type": "text", "content": each} if isinstance(each, str) else each for each in blocks if each)
    return [_part(each) for each in texts if isinstance(each, dict)]


def tool_calls(calls: Any) -> list[Part]:
    named = (
        {"name": each} if isinstance(each, str) else each for each in (calls if isinstance(calls, list) else [calls])
    )
    return [_call(each) for each in named if isinstance(each, dict)]


def _part(block: dict[str, Any]) -> Part:
    kind = block.get("type")
    kind = kind if isinstance(kind, str) else None
    if kind in _TEXTS and isinstance(text := block.get("content", block.get("text")), str):
        return {"type": "reasoning" if block.get("thought") else "text", "content": text}
    if kind in _CALLS:
        return _call(block)
    if kind in _RESULTS:
        return _result(block)
    if kind in _THOUGHTS:
        return {"type": "reasoning", "content": _any(block, "content", "text", "thinking")}
    # Gemini and Bedrock name a part's type by its one key.
    if isinstance(call := _any(block, "function_call", "functionCall", "toolUse"), dict):
        return _call(call)
    if isinstance(result := _any(block, "function_response", "functionResponse", "toolResult"), dict):
        return _result(result)
    label = kind or next((key for key in block if _MEDIA.search(key)), "unknown")
    if kind in ("uri", "blob") or "modality" in block or not _MEDIA.search(label):
        return block | {"type": label}
    return _media(block, label)


def _call(block: dict[str, Any]) -> Part:
    function = block.get("function")
    function = function if isinstance(function, dict) else block
    # The provider runs these itself.
    kind = "server_tool_call" if block.get("providerExecuted") else "tool_call"
    return {
        "type": kind,
        "id": _any(block, "call_id", "id", "toolCallId", "toolUseId"),
        "name": _any(function, "name", "toolName"),
        "arguments": _any(function, "arguments", "input", "args"),
    }


def _result(block: dict[str, Any]) -> Part:
    return {
        "type": "tool_call_response",
        "id": _any(block, "call_id", "tool_use_id", "toolCallId", "toolUseId", "id", "name"),
        "response": _any(block, "response", "output", "result", "content"),
    }


def _media(block: dict[str, Any], label: str) -> Part:
    fields = dict(block)
    for _ in range(2):
        for inner in [each for each in fields.values() if isinstance(each, dict)]:
            fields |= inner
    strings = {key: each for key, each in fields.items() if isinstance(each, str)}
    mime_type = _any(strings, "mime_type", "mimeType", "media_type", "mediaType")
    source = _any(strings, "url", "image_url", "file_uri", "fileUri", "image", "data", "file_data", "bytes", "content")
    if source and (inline := re.match(r"data:([^;,]*)[^,]{0,100},", source)):
        mime_type, source = inline[1], source[inline.end() :]
    modality = re.search("image|audio|video", f"{label} {mime_type}")
    about = {"modality": modality[0] if modality else "document", "mime_type": mime_type}
    if not source:
        return {"type": "file", **about, "file_id": strings.get("file_id")}
    is_address = re.match(r"\w{1,10}://", source)
    return {"type": "uri", **about, "uri": source} if is_address else {"type": "blob", **about, "content": source}


def _any(fields: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None
