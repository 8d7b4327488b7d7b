import pytest
from pydantic import ValidationError

from spanjury_sdk.cases.checking import check, evaluators_of
from spanjury_sdk.cases.results import Doubt, Finding, Replay
from spanjury_sdk.cases.runs import Message, ModelCall, Run, ToolCall, ToolRequest
from tests.sdk.cases.support import DOWN, case_of

LOOK, PAY = (
    ToolCall(name="look", arguments={"id": 1, "deep": {"a": 1, "b": 2}}),
    ToolCall(name="pay", arguments={"id": 1}),
)
FAILED, BLIND = PAY.model_copy(update={"error": DOWN}), ToolCall(name="pay")
ASKS = ModelCall(reply=Message(role="assistant", tool_calls=[ToolRequest(id="c", name="pay")]))
TOLD = ModelCall(messages=[ASKS.reply, Message(role="tool", tool_call_id="c")])
RECORDING = Run(steps=[LOOK, FAILED], error=DOWN)


def run(*steps, answer="Sorry, it is down.", **fields):
    return Run(steps=steps, answer=answer, **fields)


def checked(observed, *assertions, doubts=(), scores=None, recording=RECORDING):
    replay = Replay(case_id="c", run=observed, doubts=[Doubt(kind=kind, reason="why") for kind in doubts])
    return check(case_of(*assertions, recording=recording), replay, scores)


def handles(*by, **fields):
    return {"kind": "handles_error", "tool": "pay", "by": by, **fields}


# An assertion, and runs that pass it, fail it and leave it undecided.
TABLE = [
    (
        {"kind": "no_error"},
        [run(FAILED)],
        [run(error=DOWN), run(error=DOWN, complete=False)],
        [run(complete=False), None],
    ),
    ({"kind": "answers"}, [run()], [run(answer=" \n"), run(answer=None)], [run(answer=None, captured=False)]),
    (
        {"kind": "answers", "contains": ["SORRY"], "lacks": ["paid"]},
        [run()],
        [run(answer="No"), run(answer="Sorry, Paid")],
        [],
    ),
    (
        {"kind": "calls_tool", "tool": "look", "arguments": {"deep": {"a": 1}}},
        [run(LOOK, complete=False)],
        [run(PAY)],
        [],
    ),
    (
        {"kind": "calls_tool", "tool": "pay", "arguments": {"id": True}},
        [],
        [run(PAY)],
        [run(BLIND), run(PAY.model_copy(update={"masked": True}))],
    ),
    ({"kind": "calls_tool", "tool": "pay", "succeeds": True}, [run(FAILED, PAY)], [run(FAILED)], [run(complete=False)]),
    ({"kind": "never_calls", "tool": "pay", "arguments": {"id": 1}}, [run(LOOK)], [run(BLIND, FAILED)], [run(BLIND)]),
    ({"kind": "trajectory", "mode": "strict"}, [run(LOOK, PAY)], [run(PAY, LOOK)], []),
    ({"kind": "trajectory", "mode": "unordered"}, [run(PAY, LOOK)], [run(PAY, LOOK, LOOK)], []),
    ({"kind": "trajectory", "mode": "subset", "tools": []}, [run()], [run(PAY)], []),
    ({"kind": "trajectory", "tools": ["pay", "pay"]}, [run(PAY, LOOK, PAY)], [run(PAY)], []),
    (
        {"kind": "no_loop", "ignore": ["look"]},
        [run(PAY, BLIND, *[LOOK] * 3)],
        [run(PAY, PAY, FAILED)],
        [run(PAY, PAY, BLIND)],
    ),
    (
        {"kind": "requests_ran"},
        [run(ASKS, PAY), run(ASKS, TOLD)],
        [run(ASKS), run(ASKS, PAY, ASKS), run(TOLD, ASKS)],
        [run()],
    ),
    (
        handles("surviving", max_retries=1),
        [run(FAILED, FAILED), run(ASKS)],
        [run(FAILED, FAILED, PAY), RECORDING],
        [run()],
    ),
    (handles("telling", phrases=["panne"]), [run(FAILED, answer="En panne"), run(PAY)], [run(FAILED)], []),
    (handles("recovering"), [run(FAILED, PAY), run(LOOK, FAILED, LOOK)], [run(LOOK, FAILED)], []),
    (handles("recovering", instead="look"), [run(FAILED, LOOK)], [run(FAILED, PAY)], []),
    (handles("avoiding"), [run(), run(PAY)], [run(FAILED, PAY), run(answer="")], []),
    (
        {"kind": "handles_error", "max_retries": 0},
        [run(ModelCall(error=DOWN))],
        [run(*[ModelCall(error=DOWN)] * 2)],
        [],
    ),
    ({"kind": "within_budget", "max_calls": 1}, [run(PAY)], [run(ASKS, PAY)], []),
    (
        {"kind": "within_budget", "max_tokens": 5},
        [run(ModelCall(input_tokens=5))],
        [run(ModelCall(output_tokens=6))],
        [run(ASKS)],
    ),
    ({"kind": "within_budget", "max_duration_ms": 5}, [], [], [run(PAY)]),
]


@pytest.mark.parametrize(("assertion", "passing", "failing", "undecided"), TABLE)
def test_each_assertion_passes_fails_or_cannot_tell(assertion, passing, failing, undecided):
    statuses = [checked(each, assertion).status for each in (*passing, *failing, *undecided)]

    assert statuses == ["pass"] * len(passing) + ["fail"] * len(failing) + ["undecided"] * len(undecided)


def test_an_error_that_a_tool_returned_is_known_by_its_recorded_result():
    returned = PAY.model_copy(update={"result": {"ok": False}})
    recording = run(returned.model_copy(update={"reported_error": "declined"}))

    (finding,) = checked(run(returned), handles("avoiding"), recording=recording).findings

    assert finding.status == "fail" and "declined" in finding.reason


def test_a_doubt_never_passes_and_excuses_only_what_was_left_undone():
    no_error, forbidden = {"kind": "no_error"}, {"kind": "never_calls", "tool": "pay"}
    refused = run(PAY, error=DOWN.model_copy(update={"message": "no recording"}))

    assert checked(run(), no_error, doubts=["prompt_changed"]).status == "undecided"
    assert checked(refused, no_error, doubts=["prompt_changed"]).status == "fail"
    assert checked(refused, no_error, doubts=["no_recording"]).status == "undecided"
    assert checked(refused, forbidden, doubts=["no_recording"]).status == "fail"
    assert checked(RECORDING, no_error, doubts=["network_blocked"]).status == "fail"


def test_nothing_passes_for_want_of_assertions_or_scores():
    judged = {"kind": "evaluator", "evaluator": "tone"}

    assert checked(run()).status == checked(run(), judged, scores={}).status == "undecided"
    assert checked(run(), judged).findings[0].needs_server
    assert checked(run(), judged, scores={"tone": Finding(about="", status="pass", reason="")}).status == "pass"
    assert evaluators_of(case_of(judged, judged)) == ["tone"]


@pytest.mark.parametrize(
    "idle", [handles("avoiding", instead="x"), handles("surviving", "telling"), {"kind": "within_budget"}]
)
def test_an_assertion_that_would_not_count_is_refused(idle):
    with pytest.raises(ValidationError):
        case_of(idle)
