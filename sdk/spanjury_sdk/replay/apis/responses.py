"""OpenAI's responses."""

import time
from collections.abc import Iterator

from spanjury_sdk.cases.runs import Message, ModelCall
from spanjury_sdk.replay.apis.base import Json, arguments_text, new_id, pieces, text_of, tool_request

_HARMLESS_TOOLS = ("function", "web_search", "file_search", "code_interpreter", "image_generation")


def asked(request: Json) -> ModelCall:
    given = request.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if instructions := request.get("instructions"):
        items = [{"role": "system", "content": instructions}, *items]
    tools = tuple(each["name"] for each in request.get("tools") or () if "name" in each)
    return ModelCall(model=request.get("model"), messages=tuple(_messages(items)), tools=tools)


def _messages(items: list[Json]) -> Iterator[Message]:
    for item in items:
        match item:
            case {"type": "function_call"}:
                request = tool_request(item.get("call_id"), item["name"], item.get("arguments"))
                yield Message(role="assistant", tool_calls=(request,))
            case {"type": "function_call_output"}:
                yield Message(role="tool", text=text_of(item["output"]), tool_call_id=item.get("call_id"))
            case {"role": role}:
                yield Message(role="system" if role == "developer" else role, text=text_of(item.get("content")))


def unservable_tools(request: Json) -> list[str]:
    return [each["type"] for each in request.get("tools") or () if not each["type"].startswith(_HARMLESS_TOOLS)]


def response(request: Json, reply: Message, input_tokens: int, output_tokens: int) -> Json:
    output: list[Json] = [
        {
            "type": "function_call",
            "id": new_id("fc_"),
            "call_id": each.id,
            "name": each.name,
            "arguments": arguments_text(each.arguments),
        }
        for each in reply.tool_calls
    ]
    if reply.text or not output:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        output.insert(0, {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]})
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": request.get("tools", []),
        "text": request.get("text", {"format": {"type": "text"}}),
        **{key: request.get(key) for key in ("model", "instructions", "previous_response_id", "metadata")},
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        },
    }


def events(request: Json, response: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_events(response)):
        yield {"type": f"response.{kind}", "sequence_number": number} | fields


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    for index, item in enumerate(response["output"]):
        is_text, place = item["type"] == "message", {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if is_text else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if is_text:
            part, place = item["content"][0], place | {"content_index": 0}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        else:
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", place | {"delta": piece}
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def joined(events: list[Json]) -> Json:
    ends = [each["response"] for each in events if each.get("type") in ("response.completed", "response.incomplete")]
    return dict(ends[-1])


def heard(response: Json) -> ModelCall:
    messages, usage = list(_messages(response["output"])), response.get("usage") or {}
    calls = tuple(call for each in messages for call in each.tool_calls)
    return ModelCall(
        reply=Message(role="assistant", text=text_of([each.text for each in messages]), tool_calls=calls),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
    )
