"""Spans for tests, built with the official OTLP classes."""

import json
import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

MS = 1_000_000
REMOTE_PARENT = 0x301


def value(item):
    match item:
        case None:
            return AnyValue()
        case list():
            return AnyValue(array_value={"values": map(value, item)})
        case dict():
            return AnyValue(kvlist_value={"values": pairs(item)})
    field = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}[type(item)]
    return AnyValue(**{f"{field}_value": item})


def pairs(attributes):
    return [KeyValue(key=key, value=value(item)) for key, item in attributes.items()]


def request(*spans, resource=None, scope="tests"):
    scope = {"scope": {"name": scope, "version": "1"}, "spans": spans}
    resource = {"attributes": pairs({"service.name": "shop"} if resource is None else resource)}
    return ExportTraceServiceRequest(
        resource_spans=[{"resource": resource, "scope_spans": [scope]}]
    ).SerializeToString()


def said(role, text=None, calls=(), results=()):
    parts = [{"type": "text", "content": text}] if text else []
    parts += [{"type": "tool_call", "id": call_id, "name": name} for name, call_id in calls]
    parts += [{"type": "tool_call_response", "id": call_id, "response": "done"} for call_id in results]
    return {"role": role, "parts": parts}


def content(prompt=None, reply=None):
    messages = {"gen_ai.input.messages": prompt, "gen_ai.output.messages": reply and [reply]}
    return {key: json.dumps(each) for key, each in messages.items() if each}


class Run:
    """Builds one trace. Steps follow each other in time, under the root unless they name a parent."""

    def __init__(self, rng=random, began=None):
        self._rng = rng
        self.trace_id, self.root_id = rng.randbytes(16), rng.randbytes(8)
        self.id = self.trace_id.hex()
        self.began = self._clock = began or time.time_ns() - 60_000 * MS
        self.spans = []

    def span(self, name, attributes=None, *, parent=None, error=None, raises=None, took=10, **fields):
        start, self._clock = self._clock, self._clock + took * MS
        defaults = {
            "trace_id": self.trace_id,
            "span_id": self._rng.randbytes(8),
            "parent_span_id": self.root_id if parent is None else getattr(parent, "span_id", parent),
            "start_time_unix_nano": start,
            "end_time_unix_nano": self._clock,
        }
        span = Span(name=name, attributes=pairs(attributes or {}), **defaults | fields)
        if error is not None:
            span.status.code, span.status.message = Status.STATUS_CODE_ERROR, error
        if raises:
            details = {"exception.type": raises, "exception.message": error or ""}
            span.events.add(name="exception", attributes=pairs(details))
        self.spans.append(span)
        return span

    def chat(self, attributes=None, *, tokens=(100, 10), model="gpt-4o-mini", prompt=None, reply=None, **fields):
        usage = dict(zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), tokens or (), strict=False))
        known = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, **usage, **content(prompt, reply)}
        return self.span(f"chat {model}", known | (attributes or {}), **fields)

    def tool(self, name, attributes=None, **fields):
        known = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self.span(f"execute_tool {name}", known | (attributes or {}), **fields)

    def agent(self, name, attributes=None, **fields):
        known = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", known | (attributes or {}), **fields)

    def root(self, attributes=None, *, agent="support", conversation=None, user=None, parent=b"", **fields):
        """Ends the run."""
        ids = {key: each for key, each in {"gen_ai.conversation.id": conversation, "user.id": user}.items() if each}
        place = {"span_id": self.root_id, "parent": parent, "start_time_unix_nano": self.began}
        return self.agent(agent, ids | (attributes or {}), **place | fields)


def finished(*, failing=False, began=None, model="gpt-4o-mini", tool="get_order", **root):
    """A whole run: a model call, a tool call and a root."""
    run = Run(began=began)
    run.chat(model=model)
    run.tool(tool, error="timed out" if failing else None)
    run.root(**root)
    return run


def answered(answer, question="Where is my order?", *, began=None, tool=None, rng=random, **root):
    """A whole run with its content."""
    run = Run(rng, began)
    if tool:
        run.tool(tool, {"gen_ai.tool.call.arguments": '{"id": 7}', "gen_ai.tool.call.result": f"{tool} is done"})
    run.chat(prompt=[said("user", question)], reply=said("assistant", answer))
    run.root(**root)
    return run
