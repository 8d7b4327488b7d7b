"""Serves the function tools of the OpenAI Agents SDK. Failure functions, guardrails, approvals and hooks still run."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from spanjury_sdk.replay.inside.tools import Call, served_names

Invoke = Callable[[Any, str], Awaitable[Any]]
_SERVED = "_spanjury_served"


def patch(module: Any) -> None:
    def set_served(tool: Any, name: str, value: Any) -> None:
        if name == "name":
            served_names.add(value)
        elif name == "on_invoke_tool":
            # The SDK wraps a tool in what handles its errors. Anything else is replaced whole, as the safe way.
            if inner := getattr(value, "_invoke_tool_impl", None):
                value._invoke_tool_impl = _served(tool, inner)
            else:
                value = _served(tool, value)
        object.__setattr__(tool, name, value)

    module.FunctionTool.__setattr__ = set_served


def _served(tool: Any, invoke: Invoke) -> Invoke:
    if id(getattr(invoke, _SERVED, None)) == id(invoke):
        return invoke

    @wraps(invoke)
    async def served(context: Any, text: str) -> Any:
        name, arguments = getattr(context, "tool_name", tool.name), text
        if prepare := getattr(invoke, "__agents_prepare_arguments__", None):
            # This raises what the SDK would for arguments that the function does not take.
            prepare(text, name).owner(text, name)
        with suppress(ValueError):
            arguments = json.loads(text or "{}")
        call = Call(name, arguments, getattr(tool, "__wrapped__", None), getattr(tool, "_is_agent_tool", False))
        return await call.run_async(partial(invoke, context, text)) if call.runs else call.declared()

    setattr(served, _SERVED, served)
    return served


def patch_exporter(processors: Any) -> None:
    """The SDK sends its traces to OpenAI. With tracing merely turned off, an instrumentor would hear nothing."""
    processors.BatchTraceProcessor.on_trace_start = processors.BatchTraceProcessor.on_span_end = lambda *_: None
