"""The tutorial's agent, on the `openai` client. It has a bug: a refund that times out crashes it.

Running this file serves a few customers. See docs/tutorial.md.
"""

import json
from contextlib import suppress

from openai import OpenAI

import spanjury_sdk as spanjury

spanjury.init()
client = OpenAI()

INSTRUCTIONS = "You refund a shop's orders. Look an order up before you refund it."
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}


@spanjury.tool
def get_order(order_id: str) -> dict:
    return {"order_id": order_id, "total": int(order_id[2:])}


@spanjury.tool
def issue_refund(order_id: str) -> dict:
    if int(order_id[2:]) > 200:
        raise TimeoutError(f"the bank did not confirm the refund of {order_id}")
    return {"refunded": True}


TOOLS = {"get_order": get_order, "issue_refund": issue_refund}
OFFERED = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in TOOLS]


@spanjury.agent("refunds")
def answer(question: str) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=OFFERED).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


if __name__ == "__main__":
    for total in (40, 250, 90, 310, 120, 480):
        with suppress(TimeoutError):
            answer(f"Please refund my order K-{total}.")
