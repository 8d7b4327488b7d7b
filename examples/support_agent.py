"""A shop's support agent, traced with the plain OpenTelemetry SDK, and some customers for it.

The model is scripted, so it needs no key. The agent's bugs are real:
- `get_order` raises on an order id in lower case.
- `issue_refund` times out on large amounts.
- The prompt offers `escalate`, which nobody implemented, and the loop drops the call silently.
- A pasted log overflows the model's context, and the run crashes.
It also retries when it is rate limited, which is no failure.

Set the OTEL_* variables that `spanjury up` prints, then run this file.
"""

import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "gpt-4o-mini"
CONTEXT_TOKENS = 2000
INSTRUCTIONS = "You are the support agent of a kitchenware shop. Use get_order, issue_refund and escalate."
ORDERS = {f"K-{number}": {"status": "delivered", "total": 12 + number * 7 % 240} for number in range(100, 200)}

provider = TracerProvider(resource=Resource.create({"service.name": "shop", "service.version": "1.4.0"}))
tracer = provider.get_tracer("support_agent")


class RateLimitError(Exception):
    pass


class ContextLengthError(Exception):
    pass


def get_order(order_id):
    return ORDERS[order_id]


def issue_refund(order_id):
    if (amount := ORDERS[order_id.upper()]["total"]) > 180:
        time.sleep(0.3)
        raise TimeoutError(f"the payment gateway did not confirm a refund of ${amount} for {order_id}")
    return {"refunded": amount}


TOOLS = {"get_order": get_order, "issue_refund": issue_refund}


def message(role, **part):
    return {"role": role, "parts": [part]}


def scripted_model(messages):
    time.sleep(random.uniform(0.03, 0.12))
    if random.random() < 0.05:
        raise RateLimitError("429 Too Many Requests")
    if (size := len(json.dumps(messages)) // 4) > CONTEXT_TOKENS:
        raise ContextLengthError(f"the prompt has {size} tokens, and the limit is {CONTEXT_TOKENS}")
    last = messages[-1]["parts"][0]
    if last["type"] == "tool_call_response":
        failed = "error" in last["response"]
        text = "Sorry, that did not work. Please try later." if failed else f"Here you are: {last['response']}"
        return message("assistant", type="text", content=text)
    for words, tool in (("manager", "escalate"), ("refund", "issue_refund"), ("Where", "get_order")):
        if words in last["content"]:
            arguments = {"order_id": re.search(r"[Kk]-\d+", last["content"])[0]}
            return message("assistant", type="tool_call", id=f"call_{uuid4().hex[:12]}", name=tool, arguments=arguments)
    return message("assistant", type="text", content="You are welcome!")


def call_model(messages):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": MODEL}
    while True:
        with suppress(RateLimitError), tracer.start_as_current_span(f"chat {MODEL}", attributes=attributes) as span:
            span.set_attribute("gen_ai.input.messages", prompt := json.dumps(messages))
            reply = scripted_model(messages)
            span.set_attribute("gen_ai.output.messages", output := json.dumps([reply]))
            span.set_attribute("gen_ai.usage.input_tokens", len(prompt) // 4)
            span.set_attribute("gen_ai.usage.output_tokens", len(output) // 4)
            return reply


def call_tool(call):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["name"],
        "gen_ai.tool.call.id": call["id"],
        "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
    }
    try:
        with tracer.start_as_current_span(f"execute_tool {call['name']}", attributes=attributes) as span:
            result = TOOLS[call["name"]](**call["arguments"])
            span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
    except (KeyError, TimeoutError) as error:
        result = {"error": str(error)}
    return message("tool", type="tool_call_response", id=call["id"], response=result)


def answer(history, question, conversation_id, user_id):
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "gen_ai.conversation.id": conversation_id,
        "user.id": user_id,
    }
    with tracer.start_as_current_span("invoke_agent support", attributes=attributes):
        history.append(message("user", type="text", content=question))
        while True:
            history.append(reply := call_model(history))
            if (part := reply["parts"][0]).get("name") not in TOOLS:
                return part.get("content", "")
            history.append(call_tool(part))


def customer(number):
    """Holds one conversation, and returns how many turns it had."""
    order = f"{'k' if number % 9 == 4 else 'K'}-{100 + number}"
    questions = [f"Where is my order {order}?"]
    if number % 2:
        questions.append(f"The lid of {order} is cracked. I would like a refund.")
    if number % 13 == 6:
        questions.append(f"I want to speak to a manager about {order}.")
    questions.append("Your app printed this: " + "E502 upstream " * 700 if number % 17 == 8 else "Thank you.")
    history, conversation_id = [message("system", type="text", content=INSTRUCTIONS)], f"chat-{uuid4().hex[:8]}"
    for question in questions:
        with suppress(ContextLengthError):
            answer(history, question, conversation_id, f"user-{number % 25}")
    return len(questions)


def serve_customers(exporter, count=40):
    """Returns how many runs there were, once all of their spans have been exported."""
    provider.add_span_processor(BatchSpanProcessor(exporter))
    with ThreadPoolExecutor(10) as pool:
        runs = sum(pool.map(customer, range(count)))
    provider.shutdown()
    return runs


if __name__ == "__main__":
    print(f"Sent {serve_customers(OTLPSpanExporter())} runs.")
