import json

import pytest
from xxhash import xxh3_64_intdigest

from spanjury_core.masking.requests import masked
from spanjury_core.reading.arguments import arguments_hash
from spanjury_schemas.entities import Privacy
from spanjury_schemas.evaluators import ToolLoop
from tests.support.grading import graded, trace_of
from tests.support.spans import Run, pairs, request

ARGUMENTS = "gen_ai.tool.call.arguments"
LOOPED, VARIED, UNKNOWN = False, True, None


def calling(*arguments, attributes=None):
    run = Run()
    for each in arguments:
        run.tool("find", ({} if each is None else {ARGUMENTS: each}) | (attributes or {}))
    run.root()
    return run


def score(run, **settings):
    return trace_of(run, evaluators=[ToolLoop(id="it", **settings)])["scores"].get("it")


def test_a_loop_is_advice_that_names_the_tool_and_its_last_call():
    run = calling('{"a": 1, "b": [2]}', '{"a": 5}', '{"b":[2],"a":1}', '{ "a" : 1,\n "b" : [ 2 ] }', '{"a": 6}')

    trace = trace_of(run)

    assert (trace["verdict"], trace["faults"]) == ("pass", [])
    assert [(each["evaluator"], each["reason"], each["span_id"]) for each in trace["failures"]] == [
        ("tool_loop", "find was called 3 times with the same arguments.", run.spans[3].span_id.hex())
    ]


def test_a_loop_that_blocks_gives_a_fault_for_each_tool():
    run = calling("1", "1")
    for name in ("poll", "poll", "other"):
        run.tool(name, {ARGUMENTS: "1"})

    trace = trace_of(run, evaluators=[ToolLoop(id="it", advisory=False, repeats=2)])

    message = "Called again and again with the same arguments."
    assert trace["verdict"] == "fail"
    assert [(each["step"], each["message"]) for each in trace["faults"]] == [("find", message), ("poll", message)]


def test_there_is_no_score_unless_a_watched_tool_was_called_often_enough():
    assert score(calling("1", "1")) is None
    assert score(calling("1", "1", "1"), repeats=4) is None
    assert score(calling("1", "1", "1"), ignore=["find"]) is None


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        (["1", "1", "2"], VARIED),
        (['{"q": "a b"}', '{"q": "ab"}', '{"q": "a  b"}'], VARIED),
        (["{}"] * 3, LOOPED),
        (["A-1042", "A-1042 ", "A-1042"], LOOPED),
        ([{"a": 1, "b": 2}, '{"b": 2, "a": 1}', json.dumps('{"a": 1, "b": 2}')], LOOPED),
        ([json.dumps({"input_str": "x", "inputs": {"a": 1}, "kwargs": {"id": call}}) for call in range(3)], LOOPED),
        ([None] * 3, UNKNOWN),
        (["1", "1", None], UNKNOWN),
        (["1", "2", None], VARIED),
        (["1", "1", "1", None], LOOPED),
        (["__REDACTED__"] * 3, UNKNOWN),
        (['{"text": "cut sho'] * 3, UNKNOWN),
    ],
)
def test_only_arguments_that_are_known_are_compared(arguments, passed):
    assert score(calling(*arguments))["passed"] is passed


def test_the_empty_objects_of_adk_with_capture_off_are_no_arguments():
    hidden = {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}

    scores = trace_of(calling(None, None, None, attributes=hidden))["scores"]

    assert (scores["tool_loop"]["status"], "tool_error_in_result" in scores) == ("skipped", False)


@pytest.mark.parametrize("privacy", [Privacy(drop_content=True), Privacy(patterns=[r"A-\d"]), Privacy(keys=["argum"])])
def test_arguments_that_privacy_hides_are_skipped_with_the_reason(privacy):
    run = calling(*(json.dumps({"order": f"A-{number}"}) for number in range(3)))

    (trace,) = graded(masked(request(*run.spans), privacy), evaluators=[ToolLoop(id="it", advisory=False)]).to_dicts()

    assert trace["verdict"] == "ungraded"
    assert trace["scores"][0]["reason"].startswith("The arguments of find were not captured, or are masked")


def test_two_spans_of_one_call_count_once_and_either_may_have_the_arguments():
    def nested(count):
        run = Run()
        for _ in range(count):
            run.tool("find", {ARGUMENTS: "1"}, parent=run.tool("find", parent=run.tool("find")))
        return run

    assert score(nested(2)) is None
    assert score(nested(3))["reason"] == "find was called 3 times with the same arguments."


def test_arguments_are_read_from_a_tools_event():
    run = calling(None, None, None)
    for span in run.spans[:3]:
        span.events.add(name="gen_ai.tool.message", attributes=pairs({"content": "{}", "id": span.span_id.hex()}))

    assert score(run)["passed"] is LOOPED


@pytest.mark.parametrize(
    ("orders", "calls", "passed"), [([1, 1, 1], 3, LOOPED), ([1, 2, 1], 3, VARIED), ([1, 1, 1, 2], 3, UNKNOWN)]
)
def test_the_models_requests_stand_in_if_each_of_them_ran(orders, calls, passed):
    run = calling(*[None] * calls)
    for order in orders:
        call = {"type": "tool_call", "name": "find", "arguments": {"order": order}}
        run.chat(reply={"role": "assistant", "parts": [call]})

    assert score(run)["passed"] is passed


def test_calls_in_different_traces_are_no_loop():
    runs = [calling("1", "1", "2"), calling("1", "1", "1"), calling("1")]

    traces = graded(*(request(*run.spans) for run in runs), evaluators=[ToolLoop(id="it", advisory=False)])

    verdicts = dict(traces.select("trace_id", "verdict").iter_rows())
    assert [verdicts[run.id] for run in runs] == ["pass", "fail", "ungraded"]


def test_a_stored_hash_is_xxh3_of_the_canonical_json():
    assert arguments_hash('{"b": 2, "a": 1}') == xxh3_64_intdigest(b'{"a":1,"b":2}')
