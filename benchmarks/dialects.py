"""The benchmark's traffic as other instrumentations would send it."""

import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from benchmarks.workload import FIELDS

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
SENT, PRODUCED = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
MODEL, TOOL, CONVERSATION = "gen_ai.response.model", "gen_ai.tool.name", "gen_ai.conversation.id"


def pairs(attributes):
    present = ((key, value) for key, value in attributes.items() if value is not None)
    return [KeyValue(key=key, value=AnyValue(**{FIELDS[type(value)]: value})) for key, value in present]


def chat_messages(text):
    """In the shape of OpenAI's chat API."""
    for message in json.loads(text or "[]"):
        (part,) = message["parts"]
        if part["type"] == "tool_call":
            call = {"id": part["id"], "function": {"name": part["name"], "arguments": part["arguments"]}}
            yield {"role": "assistant", "tool_calls": [call]}
        elif part["type"] == "tool_call_response":
            yield {"role": "tool", "tool_call_id": part["id"], "content": part["response"]}
        else:
            yield {"role": message["role"], "content": part["content"]}


def chat_json(text):
    return text and json.dumps(list(chat_messages(text)))


def flattened(prefix, value, fillers=None):
    if not isinstance(value, dict | list):
        return {prefix: value}
    filler = (fillers or {}).get(prefix.rpartition(".")[2], "")
    items = value.items() if isinstance(value, dict) else ((f"{n}{filler}", each) for n, each in enumerate(value))
    return {key: leaf for step, each in items for key, leaf in flattened(f"{prefix}.{step}", each, fillers).items()}


def kind(span, *names):
    return names[["chat", "execute_tool", "invoke_agent"].index(span["gen_ai.operation.name"])]


def texts(span):
    return chat_json(span.get(INPUT)) or span.get(ARGUMENTS), chat_json(span.get(OUTPUT)) or span.get(RESULT)


def openinference(span):
    fillers = {"input_messages": ".message", "output_messages": ".message", "tool_calls": ".tool_call"}
    spread = {}
    if MODEL in span:
        spread |= flattened("llm.input_messages", list(chat_messages(span.get(INPUT))), fillers)
        spread |= flattened("llm.output_messages", list(chat_messages(span.get(OUTPUT))), fillers)
        spread["llm.invocation_parameters"] = '{"model": "gpt-4o", "temperature": 0.2}'
    return spread | {
        "openinference.span.kind": kind(span, "LLM", "TOOL", "AGENT"),
        **dict(zip(("input.value", "output.value"), texts(span), strict=True)),
        "llm.model_name": span.get(MODEL),
        "llm.token_count.prompt": span.get(SENT),
        "llm.token_count.completion": span.get(PRODUCED),
        "tool.name": span.get(TOOL),
        "session.id": span.get(CONVERSATION),
    }


def openllmetry(span):
    if MODEL not in span:
        return {
            "traceloop.span.kind": kind(span, None, "tool", "workflow"),
            "traceloop.entity.name": span.get(TOOL, "support"),
            **dict(zip(("traceloop.entity.input", "traceloop.entity.output"), texts(span), strict=True)),
            "traceloop.association.properties.session_id": span.get(CONVERSATION),
        }
    return {
        "llm.request.type": "chat",
        MODEL: span[MODEL],
        "gen_ai.usage.prompt_tokens": span[SENT],
        "gen_ai.usage.completion_tokens": span[PRODUCED],
        **flattened("gen_ai.prompt", list(chat_messages(span.get(INPUT)))),
        **flattened("gen_ai.completion", list(chat_messages(span.get(OUTPUT)))),
    }


def vercel(span):
    reply = next(chat_messages(span.get(OUTPUT)), {})
    return {
        "ai.operationId": kind(span, "ai.generateText.doGenerate", "ai.toolCall", "ai.generateText"),
        "ai.prompt.messages": chat_json(span.get(INPUT)),
        "ai.response.text": reply.get("content"),
        "ai.response.toolCalls": json.dumps(reply["tool_calls"]) if "tool_calls" in reply else None,
        "ai.response.model": span.get(MODEL),
        "ai.usage.inputTokens": span.get(SENT),
        "ai.usage.outputTokens": span.get(PRODUCED),
        "ai.toolCall.name": span.get(TOOL),
        "ai.toolCall.args": span.get(ARGUMENTS),
        "ai.toolCall.result": span.get(RESULT),
        "ai.telemetry.metadata.sessionId": span.get(CONVERSATION),
    }


def langfuse(span):
    given, gave = texts(span)
    usage = {"input": span.get(SENT), "output": span.get(PRODUCED), "input_cache_read": 0, "output_reasoning": 0}
    return {
        "langfuse.observation.type": kind(span, "generation", "tool", "agent"),
        "langfuse.observation.input": f'{{"messages": {given}}}' if given and MODEL in span else given,
        "langfuse.observation.output": gave,
        "langfuse.observation.model.name": span.get(MODEL),
        "langfuse.observation.usage_details": json.dumps(usage) if MODEL in span else None,
        "session.id": span.get(CONVERSATION),
    }


def pydantic_ai(span):
    if CONVERSATION not in span:
        return span
    metadata = json.dumps({"user_id": span.pop("user.id")})
    return span | {"pydantic_ai.all_messages": span.pop(INPUT, None), INPUT: None, "metadata": metadata}


def tracely(span):
    return {
        key: value for key, value in span.items() if key not in (INPUT, OUTPUT, ARGUMENTS, RESULT, CONVERSATION)
    } | {
        **dict(zip(("tracely.input", "tracely.output"), texts(span), strict=True)),
        "tracely.env": "prod",
        "tracely.conversation.id": span.get(CONVERSATION),
    }


def google_adk(span):
    def contents(text):
        shapes = {"text": lambda part: {"text": part["content"]}, "tool_call": lambda part: {"function_call": part}}
        for message in json.loads(text):
            (part,) = message["parts"]
            shape = shapes.get(part["type"], lambda part: {"function_response": part})
            yield {"role": "model" if message["role"] == "assistant" else "user", "parts": [shape(part)]}

    if MODEL not in span or INPUT not in span:
        return span
    request, (reply,) = {"contents": list(contents(span.pop(INPUT)))}, contents(span.pop(OUTPUT))
    return span | {
        "gcp.vertex.agent.llm_request": json.dumps(request),
        "gcp.vertex.agent.llm_response": json.dumps({"content": reply}),
    }


def with_a_credential(span):
    return span | {"http.request.header.authorization": "Bearer 0123456789abcdef"}


def message_events(span):
    """Takes a model call's messages out of its attributes, as the name and fields of an event each."""
    if MODEL in span:
        for message in chat_messages(span.pop(INPUT, None)):
            calls = json.dumps(message["tool_calls"]) if "tool_calls" in message else None
            fields = {"content": message.get("content"), "tool_calls": calls, "id": message.get("tool_call_id")}
            yield f"gen_ai.{message['role']}.message", pairs(fields)
        for message in chat_messages(span.pop(OUTPUT, None)):
            yield "gen_ai.choice", pairs({"message": json.dumps(message)})


ATTRIBUTE_DIALECTS = (openinference, openllmetry, vercel, langfuse, pydantic_ai, tracely, google_adk, with_a_credential)
DIALECTS = {"genai": dict, "events": dict, "logs": dict} | {each.__name__: each for each in ATTRIBUTE_DIALECTS}


def translate(body, dialect):
    """Gives the signal and body of each request that takes this one's place."""
    request, logs = ExportTraceServiceRequest.FromString(body), ExportLogsServiceRequest()
    records = logs.resource_logs.add().scope_logs.add().log_records
    for span in request.resource_spans[0].scope_spans[0].spans:
        attributes = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}
        for number, (name, fields) in enumerate(message_events(attributes) if dialect in ("events", "logs") else ()):
            time = span.start_time_unix_nano + number
            if dialect == "events":
                span.events.add(name=name, time_unix_nano=time, attributes=fields)
            else:
                about = {"trace_id": span.trace_id, "span_id": span.span_id, "time_unix_nano": time}
                records.add(event_name=name, body={"kvlist_value": {"values": fields}}, **about)
        del span.attributes[:]
        span.attributes.extend(pairs(DIALECTS[dialect](attributes)))
    if records:
        yield "logs", logs.SerializeToString()
    yield "traces", request.SerializeToString()
