import json

import polars as pl
import pytest

from spanjury_core.reading.results import reported_errors
from spanjury_schemas.evaluators import ToolErrorInResult
from tests.support.grading import trace_of
from tests.support.spans import Run, finished, pairs

RESULT = "gen_ai.tool.call.result"
BLOCKING = [ToolErrorInResult(id="it", advisory=False)]
TRACEBACK = 'Traceback (most recent call last):\n  File "shop.py", line 7, in find\nKeyError: 1'
ORDER = {"order_id": "A-1042", "total": 59.9, "items": 2, "customer": "Ada"}

ERRORS = [
    *(
        (text, text)
        for text in ("Error: no such order", "ValueError: bad id", "httpx.ConnectError: refused", TRACEBACK)
    ),
    *((text, text) for text in ("Error executing tool find: boom", "MCP error -32602: bad", "Error code: 429 - slow")),
    ("{'error': 'no such order'}", "no such order"),
    ({"error": "no such order"}, "no such order"),
    ({"error": {"code": 7, "message": "denied"}}, "7: denied"),
    ("{'success': False, 'message': 'boom'}", "boom"),
    ("{'status': 'error', 'message': 'boom'}", "boom"),
    ({"error": True, "message": "denied"}, "denied"),
    ({"error": 404}, "error: 404"),
    ({"data": None, "errors": [{"message": "no such field"}]}, "no such field"),
    ({"content": [{"type": "text", "text": "No such file"}], "isError": True}, "No such file"),
    ({"is_error": True}, "The result is marked as an error."),
    ({"success": False, "message": "out of stock"}, "out of stock"),
    ({"ok": False}, "ok: false"),
    ({"status": "error", "error_message": "no report", "city": "Oslo"}, "no report"),
    ({"status": "FAILED", "reason": "quota"}, "quota"),
    ({"status_code": 503, "body": "busy"}, "busy"),
    ({"status": "404"}, 'status: "404"'),
    ({"content": "not allowed", "tool_call_id": "1", "status": "error"}, "not allowed"),
    ({"type": "error-text", "value": "not allowed"}, "not allowed"),
]
DATA = [
    "No errors found",
    "Error handling guide",
    "Error handling: a guide",
    "Errors: 0",
    "The log says Error: disk full",
    f"How to read a traceback\n{TRACEBACK}",
    '{"error": "cut sho',
    {"error": None},
    {"error": ""},
    {"error": "none", "errors": []},
    {"error": False, "isError": False, "ok": True},
    {"error": {"code": 0, "message": ""}},
    {"estimate": 3.1, "error": 0.02},
    {"checked": 90, "errors": 3},
    {"success": True, "errors": ["row 3 was skipped"]},
    {"status": 200, "body": "Error: is a word"},
    {"status": "cancelled"},
    {"order_id": "A-1042", "status": "failed"},
    ORDER | {"status": "failed"},
    ORDER | {"status": "error"},
    ORDER | {"status": 410},
    ORDER | {"payment": {"status": "failed", "error": "card declined"}},
    {"results": [{"title": "ValueError: bad id", "error": "see the answer"}]},
    [{"text": "TypeError: x is not a function", "score": 0.9}],
    ["Error: disk full", "Error: disk full"],
    {"path": "app.log", "content": "Error: disk full"},
]


def text(result):
    return result if isinstance(result, str) else json.dumps(result)


def message(result):
    return {"content": text(result), "type": "tool", "name": "find", "tool_call_id": "1", "status": "success"}


WRAPPERS = {
    "bare": lambda result: result,
    "indented": lambda result: result if isinstance(result, str) else json.dumps(result, indent=2),
    "string": lambda result: json.dumps(text(result)),
    "adk": lambda result: {"result": text(result)},
    "langfuse-langchain": message,
    "openinference-langchain": lambda result: {"type": "tool", "data": message(result)},
    "openllmetry-langchain": lambda result: {"output": {"lc": 1, "kwargs": message(result)}, "kwargs": {}},
    "llamaindex": lambda result: {"blocks": [], "tool_name": "find", "raw_output": result, "is_error": False},
    "mcp": lambda result: {"content": [{"type": "text", "text": text(result)}], "isError": False},
    "strands": lambda result: [{"text": text(result)}],
    "vercel": lambda result: {"type": "json", "value": result},
    "genai": lambda result: [{"role": "tool", "parts": [{"type": "tool_call_response", "response": result}]}],
}


def reported(*results):
    return reported_errors(pl.Series("result", map(text, results))).to_list()


@pytest.mark.parametrize("wrapped", WRAPPERS.values(), ids=WRAPPERS)
def test_a_reported_error_is_found_in_every_wrapper(wrapped):
    assert reported(*(wrapped(result) for result, _ in ERRORS)) == [error for _, error in ERRORS]


@pytest.mark.parametrize("wrapped", WRAPPERS.values(), ids=WRAPPERS)
def test_data_that_speaks_of_errors_reports_none(wrapped):
    assert dict(zip(map(text, DATA), reported(*map(wrapped, DATA)), strict=True)) == dict.fromkeys(map(text, DATA))


def test_an_error_is_found_at_either_end_of_a_long_result_and_is_cut():
    bulk = "x" * 100_000

    found = reported({"error": "early", "log": bulk}, {"log": bulk, "error": "late"}, f"Error: {bulk}")

    assert found == ["early", "late", f"Error: {bulk}"[:1000]]


def test_a_deeply_nested_result_raises_nothing():
    deep = "[" * 1000 + "]" * 1000

    found = reported(f'{{"error": {{"code": {deep}}}}}', f'{{"status": {deep}, "ok": false}}')

    assert found == ["(nested too deeply to show)", "ok: false"]


def test_a_reported_error_is_advice_that_quotes_it_at_the_tools_span():
    run = Run()
    run.tool("find", {RESULT: text(ORDER)})
    tool = run.tool("refund", {RESULT: '{"error": "card declined"}'})
    run.root({"output.value": "Error: only a tool's output counts"})

    trace = trace_of(run)

    assert (trace["verdict"], trace["faults"]) == ("pass", [])
    assert [(each["evaluator"], each["reason"], each["span_id"]) for each in trace["failures"]] == [
        ("tool_error_in_result", "refund returned an error: card declined", tool.span_id.hex())
    ]


def test_each_distinct_reported_error_is_a_fault_once_it_blocks():
    run = Run()
    for name, result in [("find", "Error: gone"), ("find", "Error: gone"), ("refund", '{"error": "declined"}')]:
        run.tool(name, {RESULT: result})
    run.root()

    faults = trace_of(run, evaluators=BLOCKING)["faults"]

    assert [(each["step"], each["message"]) for each in faults] == [("find", "Error: gone"), ("refund", "declined")]


@pytest.mark.parametrize(
    ("attributes", "verdict"), [({RESULT: "fine"}, "pass"), ({}, "ungraded"), ({RESULT: "[masked]"}, "ungraded")]
)
def test_only_a_result_that_was_captured_passes(attributes, verdict):
    run = finished()
    run.tool("find", attributes)

    assert trace_of(run, evaluators=BLOCKING)["verdict"] == verdict


def test_a_call_with_an_error_status_is_left_to_tool_success():
    run = Run()
    run.tool("find", parent=run.tool("find", {RESULT: "Error: gone"}), error="gone")
    run.root()

    assert [each["evaluator"] for each in trace_of(run)["failures"]] == ["tool_success"]


def test_a_result_is_read_from_an_event_of_either_span_of_a_call():
    run = Run()
    inner = run.tool("find", parent=run.tool("find"))
    inner.events.add(name="gen_ai.choice", attributes=pairs({"message": '[{"text": "Error: gone"}]'}))
    run.root()

    assert trace_of(run, evaluators=BLOCKING)["scores"]["it"]["reason"] == "find returned an error: Error: gone"
