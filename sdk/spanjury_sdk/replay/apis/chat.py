"""OpenAI's chat completions."""

import time
from collections.abc import Iterator
from typing import Any

from spanjury_sdk.cases.runs import Message, ModelCall
from spanjury_sdk.replay.apis.base import Json, arguments_text, new_id, pieces, text_of, tool_request

_ROLES: dict[str, Any] = {"developer": "system", "function": "tool"}


def asked(request: Json) -> ModelCall:
    tools = [each[each.get("type", "function")]["name"] for each in request.get("tools") or () if "function" in each]
    return ModelCall(model=request.get("model"), messages=tuple(map(_message, request["messages"])), tools=tuple(tools))


def _message(message: Json) -> Message:
    calls = [(call.get("id"), call["function"]) for call in message.get("tool_calls") or ()]
    return Message(
        role=_ROLES.get(message["role"], message["role"]),
        text=text_of(message.get("content") or message.get("refusal")),
        tool_calls=tuple(tool_request(call_id, each["name"], each.get("arguments")) for call_id, each in calls),
        tool_call_id=message.get("tool_call_id"),
    )


def unservable_tools(request: Json) -> list[str]:
    return [each["type"] for each in request.get("tools") or () if "function" not in each]


def response(request: Json, reply: Message, input_tokens: int, output_tokens: int) -> Json:
    calls = [
        {
            "id": each.id,
            "type": "function",
            "function": {"name": each.name, "arguments": arguments_text(each.arguments)},
        }
        for each in reply.tool_calls
    ]
    message: Json = {"role": "assistant", "content": reply.text or (None if calls else ""), "refusal": None}
    if calls:
        message["tool_calls"] = calls
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [
            {"index": 0, "message": message, "logprobs": None, "finish_reason": "tool_calls" if calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def events(request: Json, response: Json) -> Iterator[Json]:
    choice = response["choices"][0]
    head = {key: response[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    text = choice["message"]["content"]
    yield chunk({"role": "assistant", "content": None if text is None else ""})
    for piece in pieces(text or ""):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if (request.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": response["usage"]}


def joined(events: list[Json]) -> Json:
    deltas = [
        each["delta"] for event in events for each in event["choices"] if not each.get("index") and "delta" in each
    ]
    parts: dict[int, list[Json]] = {}
    for delta in deltas:
        for part in delta.get("tool_calls") or ():
            parts.setdefault(part.get("index", len(parts)), []).append(part)

    def call(parts: list[Json]) -> Json:
        functions = [part.get("function") or {} for part in parts]
        whole = {key: "".join(each.get(key) or "" for each in functions) for key in ("name", "arguments")}
        return {"id": parts[0].get("id"), "function": whole}

    text = "".join(each.get("content") or each.get("refusal") or "" for each in deltas)
    message = {"content": text, "tool_calls": list(map(call, parts.values()))}
    return {"choices": [{"message": message}], "usage": events[-1].get("usage")}


def heard(response: Json) -> ModelCall:
    usage = response.get("usage") or {}
    return ModelCall(
        reply=_message(response["choices"][0]["message"] | {"role": "assistant"}),
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=usage.get("completion_tokens"),
    )
