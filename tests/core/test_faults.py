import random

import pytest

from spanjury_schemas.evaluators import DEFAULT_EVALUATORS, Latency, RequiredTools, RunOutcome, ToolSuccess
from spanjury_schemas.frames import FAULTS
from tests.support.grading import graded, trace_of
from tests.support.spans import Run, finished, request, said

HTTP, DATABASE = {"http.request.method": "GET"}, {"db.system": "postgresql"}
CHAIN = {"gen_ai.operation.name": "invoke_workflow"}


def faults(run, *names, **options):
    found = trace_of(run, **options)["faults"]
    return [tuple(fault[name] for name in names or ("step", "message")) for fault in found]


def test_an_error_that_was_wrapped_in_other_words_is_one_fault_at_its_origin():
    run = Run()
    step = run.span("checkout", CHAIN, error="step failed")
    tool = run.tool("charge", parent=run.span("dispatch", parent=step), error="card declined", raises="CardError")
    run.root(error="agent failed")

    trace = trace_of(run)

    origin = {"span_id": tool.span_id.hex(), "step": "charge", "error_type": "CardError", "message": "card declined"}
    assert trace["faults"] == [{"evaluator": "tool_success", "check": "tool_success", **origin}]
    assert trace["scores"]["run_outcome"]["span_id"] == origin["span_id"]
    assert trace["scores"]["run_outcome"]["reason"].endswith("CardError: card declined")
    alone = trace_of(run, evaluators=[RunOutcome(id="it")])
    assert alone["faults"] == [{"evaluator": "it", "check": "run_outcome", **origin}]


def test_a_tools_score_stays_at_its_span_while_its_fault_is_below_it():
    run = Run()
    tool = run.tool("find", error="lookup failed")
    query = run.span("SELECT orders", DATABASE, parent=tool, error="deadlock")
    run.chat()
    run.root()

    assert faults(run, "span_id", "step", "message") == [(query.span_id.hex(), "SELECT orders", "deadlock")]
    assert trace_of(run)["scores"]["tool_success"]["span_id"] == tool.span_id.hex()


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (lambda run, tool: run.span("GET /stock", HTTP, parent=tool), "no stock"),
        (lambda run, tool: run.chat(parent=run.span("fall back", parent=tool)), "no stock"),
        (lambda run, tool: run.span("ROLLBACK", DATABASE, parent=tool), "429"),
        (lambda run, tool: run.chat(parent=tool, error="", raises="CancelledError"), "429"),
    ],
    ids=["retry", "model call", "clean-up", "cancelled call"],
)
def test_an_error_is_no_origin_if_the_work_went_on_after_it(after, message):
    run = Run()
    tool = run.tool("reserve", error="no stock")
    run.span("GET /stock", HTTP, parent=tool, error="429")
    after(run, tool)
    run.root()

    assert faults(run, "message") == [(message,)]


@pytest.mark.parametrize("raised", ["no such key", "Planning failed: no such key"])
def test_the_error_that_was_passed_up_is_preferred_to_a_later_one(raised):
    run = Run()
    run.span("load profile", error="no such key")
    run.chat()
    run.span("flush", error="disk full")
    run.root(error=raised)

    assert faults(run) == [("load profile", "no such key")]


def test_two_errors_that_say_nothing_are_not_the_same_error():
    run = Run()
    run.span("warm up", error="")
    run.chat()
    run.root(error="")

    assert faults(run) == [("invoke_agent support", "")]


def test_of_unrelated_errors_the_last_to_end_is_the_origin_in_any_order_of_arrival():
    run = Run()
    run.span("early", error="cache miss")
    for number in (1, 3, 2):
        times = {"start_time_unix_nano": run.began, "end_time_unix_nano": run.began + 15_000_000}
        run.span(f"late {number}", error="disk full", span_id=bytes([number]) * 8, **times)
    run.root(error="agent failed")

    for seed in range(3):
        random.Random(seed).shuffle(run.spans)
        assert faults(run) == [("late 3", "disk full")]


@pytest.mark.parametrize(("raised", "step"), [("no such key", "load profile"), ("other", "invoke_agent support")])
def test_only_the_error_itself_leads_across_a_lost_span(raised, step):
    run = Run()
    run.span("load profile", parent=b"lostspan", error="no such key")
    run.root(error=raised)

    assert faults(run, "step") == [(step,)]


def test_an_origin_is_found_at_any_depth():
    run, parent = Run(), None
    for depth in range(300):
        parent = run.span(f"level {depth}", parent=parent, error=f"failed at {depth}.")
    run.root(error="agent failed")

    assert faults(run) == [("level 299", "failed at 299.")]


@pytest.mark.parametrize("name", ["GET", "HTTP POST"])
def test_an_origin_that_says_nothing_borrows_the_step_and_the_message_above_it(name):
    run = Run()
    tool = run.tool("refund", error="gateway down", raises="RefundError")
    outer = run.span(name, HTTP, parent=tool, error="")
    call = run.span(name, HTTP | {"error.type": "503"}, parent=outer, error="")
    run.root()

    assert faults(run, "span_id", "step", "error_type", "message") == [
        (call.span_id.hex(), "refund", "503", "gateway down")
    ]


def test_a_long_message_keeps_its_start_and_a_traceback_its_end():
    frames = '  File "shop.py", line 7, in find\n    return orders[key]\n' * 200
    run = Run()
    run.tool("find", error=f"Traceback (most recent call last):\n{frames}KeyError: 'A-1'")
    run.tool("refund", error="Refused: " + "x" * 5000)
    run.root()

    (traceback,), (text,) = faults(run, "message")

    assert (len(traceback), traceback.endswith("KeyError: 'A-1'")) == (1000, True)
    assert (len(text), text.startswith("Refused: ")) == (1000, True)


def test_each_distinct_tool_error_is_one_fault():
    run = Run()
    for name, error in [("find", "timed out"), ("find", "timed out"), ("find", "gone"), ("refund", "timed out")]:
        run.tool(name, error=error)
    run.root()

    found = faults(run, evaluators=[ToolSuccess(id="one"), ToolSuccess(id="two")])

    assert sorted(found) == [("find", "gone"), ("find", "timed out"), ("refund", "timed out")]


def test_many_failures_of_one_tool_crowd_out_no_other_fault():
    run = Run()
    for number in range(100):
        run.tool("find", error=f"no order A-{number}")
    run.tool("find", error="index is corrupt")
    run.tool("refund", error="gateway down")
    run.chat()
    run.root(error="too many steps")

    found = faults(run, "message")

    assert len(found) == 20
    assert {("no order A-0",), ("index is corrupt",), ("gateway down",), ("too many steps",)} <= set(found)


def test_the_tool_error_that_ended_the_run_outlasts_the_limit_as_the_tools():
    run = Run()
    for number in range(100):
        run.tool("find", error=f"no order A-{number}.")
    run.root(error="no order A-99.")

    found = faults(run, "check", "message")

    assert (len(found), found[0]) == (20, ("tool_success", "no order A-99."))
    assert {check for check, _ in found} == {"tool_success"}


def test_other_checks_give_faults_with_no_numbers():
    run = Run()
    asking = run.chat(reply=said("assistant", calls=[("find", "1"), ("find", "2"), ("notify", "3")])).span_id.hex()
    run.root()
    more = [Latency(id="slow", budget_ms=1), RequiredTools(id="audits", tools=["verify", "audit"])]

    found = faults(run, "evaluator", "check", "step", "message", "span_id", evaluators=[*DEFAULT_EVALUATORS, *more])

    assert sorted(found) == [
        ("audits", "required_tools", "audit", "The run never called it.", None),
        ("audits", "required_tools", "verify", "The run never called it.", None),
        ("slow", "latency", "run", "It took longer than its budget.", None),
        ("tool_consistency", "tool_consistency", "find", "The model asked for it, but it never ran.", asking),
        ("tool_consistency", "tool_consistency", "notify", "The model asked for it, but it never ran.", asking),
    ]


def test_a_score_that_passes_advises_or_is_skipped_gives_no_fault():
    cut_off = Run()
    cut_off.tool("find")

    assert faults(finished()) == []
    assert faults(finished(failing=True), evaluators=[ToolSuccess(id="it", advisory=True)]) == []
    assert faults(cut_off, evaluators=[RequiredTools(id="it", tools=["verify"])]) == []


def test_each_trace_of_a_batch_has_its_own_faults():
    runs = [
        finished(),
        finished(failing=True),
        finished(),
        finished(error="it broke"),
        finished(failing=True, tool="x"),
    ]

    traces = graded(*(request(*run.spans) for run in runs))
    slow = graded(*(request(*run.spans) for run in runs), evaluators=[Latency(id="it", budget_ms=1)])

    steps = {trace["trace_id"]: [fault["step"] for fault in trace["faults"]] for trace in traces.to_dicts()}
    assert [steps[run.id] for run in runs] == [[], ["get_order"], [], ["invoke_agent support"], ["x"]]
    assert slow["faults"].list.len().to_list() == [1] * 5
    assert traces.schema["faults"] == slow.schema["faults"] == FAULTS
