"""Tells from the prompts which tools ran unserved: plain functions, and those of a command in another language."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence

from spanjury_sdk.cases.runs import ModelCall, ToolCall, ToolRequest
from spanjury_sdk.replay.likeness import json_in, plain_result

_HANDOFF = "transfer_to_"
_TELLS_OF_ERROR = re.compile(
    r"""(?i)\s*(\{\s*["']error["']\s*:\s*["'{]|error\b|an error occurred|\w+(error|exception):)"""
)


def with_unserved_tools(
    steps: Iterable[ModelCall | ToolCall], served: Container[str], recorded: Sequence[ToolCall]
) -> Iterator[ModelCall | ToolCall]:
    """A tool that is `served` would have been seen, so what the model is told in its name is the code's own word."""
    requested: dict[str | None, ToolRequest] = {}
    for step in steps:
        if isinstance(step, ModelCall):
            for message in step.messages:
                if message.role == "tool" and (request := requested.pop(message.tool_call_id, None)):
                    same = [call for call in recorded if call.name == request.name]
                    if request.name not in served and (same or not request.name.startswith(_HANDOFF)):
                        yield _call(request, message.text, same)
            requested |= {each.id: each for each in step.reply.tool_calls} if step.reply else {}
        yield step


def _call(request: ToolRequest, told: str, recorded: list[ToolCall]) -> ToolCall:
    for call in recorded:
        same_end = (
            (call.error.message or "\0") in told
            if call.error
            else plain_result(repr(call.result)) == plain_result(told)
        )
        if call.arguments == request.arguments and (same_end or call.result == told):
            return call
    reported = told if _TELLS_OF_ERROR.match(told) else None
    return ToolCall(name=request.name, arguments=request.arguments, result=json_in(told), reported_error=reported)
