"""Anthropic's messages."""

from collections.abc import Iterator

from spanjury_sdk.cases.runs import Message, ModelCall, ToolRequest
from spanjury_sdk.replay.apis.base import Json, arguments_text, new_id, pieces, text_of, tool_request

_HARMLESS_TOOLS = ("custom", "web_search", "code_execution")


def asked(request: Json) -> ModelCall:
    messages = [message for each in request["messages"] for message in _messages(each)]
    if system := text_of(request.get("system")):
        messages.insert(0, Message(role="system", text=system))
    tools = tuple(each["name"] for each in request.get("tools") or () if "name" in each)
    return ModelCall(model=request.get("model"), messages=tuple(messages), tools=tools)


def _messages(message: Json) -> Iterator[Message]:
    content = message["content"]
    blocks = [] if isinstance(content, str) else content
    results = [each for each in blocks if each["type"] == "tool_result"]
    for each in results:
        yield Message(role="tool", text=text_of(each.get("content")), tool_call_id=each["tool_use_id"])
    uses = [each for each in blocks if each["type"] == "tool_use"]
    calls = tuple(ToolRequest(id=each["id"], name=each["name"], arguments=each["input"]) for each in uses)
    if (text := text_of(content)) or not results:
        yield Message(role=message["role"], text=text, tool_calls=calls)


def unservable_tools(request: Json) -> list[str]:
    kinds = [each.get("type") or "custom" for each in request.get("tools") or ()]
    return [kind for kind in kinds if not kind.startswith(_HARMLESS_TOOLS)] + ["mcp"] * bool(request.get("mcp_servers"))


def response(request: Json, reply: Message, input_tokens: int, output_tokens: int) -> Json:
    blocks: list[Json] = [{"type": "text", "text": reply.text}] if reply.text or not reply.tool_calls else []
    blocks += [
        {"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments or {}}
        for each in reply.tool_calls
    ]
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": blocks,
        "stop_reason": "tool_use" if reply.tool_calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


def events(request: Json, response: Json) -> Iterator[Json]:
    usage = response["usage"]
    begun: Json = response | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            empty, deltas = (
                block | {"text": ""},
                [{"type": "text_delta", "text": each} for each in pieces(block["text"])],
            )
        else:
            empty = block | {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": each} for each in pieces(arguments_text(block["input"]))
            ]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def joined(events: list[Json]) -> Json:
    blocks = {each["index"]: each["content_block"] for each in events if each["type"] == "content_block_start"}
    texts: dict[int, list[str]] = {index: [] for index in blocks}
    for each in events:
        if each["type"] == "content_block_delta":
            texts[each["index"]].append(each["delta"].get("text") or each["delta"].get("partial_json") or "")
    for index, block in blocks.items():
        if block["type"] == "text":
            block["text"] += "".join(texts[index])
        elif block["type"] == "tool_use":
            block["input"] = tool_request(block["id"], block["name"], "".join(texts[index])).arguments
    begun, ended = events[0]["message"], [each for each in events if each["type"] == "message_delta"][-1]
    usage = begun["usage"] | {key: count for key, count in ended["usage"].items() if count is not None}
    return {"content": list(blocks.values()), "usage": usage}


def heard(response: Json) -> ModelCall:
    usage = response.get("usage") or {}
    sent = [usage.get(f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_")]
    return ModelCall(
        reply=next(_messages({"role": "assistant", "content": response["content"]})),
        input_tokens=sum(filter(None, sent)) if usage else None,
        output_tokens=usage.get("output_tokens"),
    )
