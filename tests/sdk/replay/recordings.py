"""Builds cases."""

import json
from pathlib import Path

from spanjury_sdk.cases.assertions import NoError
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.runs import Error, Message, ModelCall, Run, ToolCall, ToolRequest

CODE = Path(__file__).parent / "code"
INSTRUCTIONS, MODEL, QUESTION, ANSWER = "You help a shop's customers.", "gpt-4o-mini", "Refund K-1", "It is refunded."
ORDER, REFUNDED = {"order_id": "K-1"}, {"refunded": 12.5, "by_card": True}
TIMEOUT = Error(type="TimeoutError", message="the gateway did not answer")


def system(text=INSTRUCTIONS):
    return Message(role="system", text=text)


def user(text=QUESTION):
    return Message(role="user", text=text)


def says(text):
    return Message(role="assistant", text=text)


def calls(name, arguments, call_id="call_1"):
    return Message(role="assistant", tool_calls=(ToolRequest(id=call_id, name=name, arguments=arguments),))


def result(value, call_id="call_1"):
    return Message(role="tool", text=value if isinstance(value, str) else json.dumps(value), tool_call_id=call_id)


def asked(*messages, **fields):
    return ModelCall(**{"model": MODEL, "messages": messages} | fields)


def case_of(*steps, text=QUESTION, **fields):
    about = {"id": "c1", "title": "A case", "agent": "support", "source": Source(trace_id="0" * 32)}
    return Case(**about | {"input": text, "recording": Run(steps=steps), "assertions": (NoError(),)} | fields)


def refund_case(text=QUESTION, error=None, told=REFUNDED, **fields):
    """The model asks for a refund, is `told` how that went, and answers."""
    prompt, request = (system(), *fields.get("history", ()), user(text)), calls("refund", ORDER)
    return case_of(
        asked(*prompt, reply=request, tools=("refund",), input_tokens=20, output_tokens=5),
        ToolCall(name="refund", arguments=ORDER, result=None if error else REFUNDED, error=error),
        asked(*prompt, request, result(told), reply=says(ANSWER), tools=("refund",)),
        text=text,
        **fields,
    )


def doubts(replay):
    return [doubt.kind for doubt in replay.doubts]
