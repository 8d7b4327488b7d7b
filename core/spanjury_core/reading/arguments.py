"""Tells tool calls with the same arguments from others, without keeping the arguments."""

from typing import Any

import orjson
from xxhash import xxh3_64_intdigest

from spanjury_core.masking.credentials import MASK

# What we and instrumentation libraries put in the place of a value. Different values look alike behind them.
PLACEHOLDERS = (MASK, "__REDACTED__", "[REDACTED]", "<redacted>", "[Scrubbed due to", "<not serializable>")

_CLOSERS = {"{": "}", "[": "]"}


def arguments_hash(arguments: Any) -> int | None:
    """The same for JSON that differs only in key order and white space. None unless all of it is known."""
    if isinstance(arguments, str):
        arguments = _parsed(arguments)
    if isinstance(arguments := _unwrapped(arguments), str):
        arguments = _parsed(arguments)
    if arguments is None:
        return None
    try:
        canonical = orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return None
    text = canonical.decode()
    for placeholder in PLACEHOLDERS:
        if placeholder in text:
            return None
    return xxh3_64_intdigest(canonical)


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        text = text.strip()
        # What was cut short may have differed after the cut.
        return text if text and text.endswith(_CLOSERS.get(text[0], "")) else None


def _unwrapped(arguments: Any) -> Any:
    """Some libraries send the arguments beside things that differ for each call, such as its id."""
    if isinstance(arguments, dict):
        if "input_str" in arguments and "kwargs" in arguments:
            return arguments.get("inputs") or arguments["input_str"]
        return arguments
    match arguments:
        case [{"role": _, "parts": [{"type": "tool_call"} as call]}]:
            return call.get("arguments")
    return arguments
